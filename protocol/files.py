"""Small files that must survive a crash: keys, cursors, trust. And users' files, which must not be overwritten."""

import functools
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, file_errors, refuse_url

FORMAT_VERSION = 1


def data_folder() -> Path:
    """Where this user's keys and trust are kept."""
    return Path(os.environ.get("MERITNET_HOME") or platformdirs.user_data_dir("meritnet"))


def as_path(value: str | os.PathLike[str]) -> Path:
    refuse_url(os.fspath(value))
    return Path(value)


def refuse_if_taken(path: Path) -> None:
    """An empty file has nothing to lose, and neither has a pipe or a device."""
    with file_errors(f"cannot write {path}"):
        if path.is_file() and path.stat().st_size:
            raise UsageError(f"will not overwrite {path}; move it away, or choose another name")


def write_new(path: Path, content: bytes) -> None:
    """For a file that the user asked for. One that already has this content is left as it is."""
    with file_errors(f"cannot write {path}"):
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
        refuse_if_taken(path)
        with path.open("ab") as file:  # so that even a file that has just appeared loses nothing
            file.write(content)
            file.flush()
            if path.is_file():
                sync(file.fileno())


def read_document(path: Path, kind: str) -> dict[str, Any] | None:
    """The content of a file that `write_document` made, or None if there is no such file."""
    with file_errors(f"cannot read {path}"):
        try:
            with path.open("rb") as file:
                document = json.loads(file.read(2 * limits.MAX_RECORD_BYTES))
        except FileNotFoundError:
            return None
        except (ValueError, RecursionError):
            document = None
    if not isinstance(document, dict) or document.get("format") != f"meritnet {kind}":
        raise UsageError(f"{path} is not a meritnet {kind} file; name another file")
    if document.get("version") != FORMAT_VERSION:
        raise UsageError(f"{path} was written by a newer meritnet; upgrade to read it")
    return document


def write_document(path: Path, kind: str, content: dict[str, Any], *, replace: bool = True) -> None:
    """Write all or nothing, for the owner's eyes only. Without `replace`, may raise FileExistsError."""
    with file_errors(f"cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(_as_text(kind, content))
            file.flush()
            sync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
        _sync_folder(path.parent)
    except FileExistsError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        Path(draft).unlink(missing_ok=True)


def update_document(path: Path, kind: str, content: dict[str, Any], is_durable: bool) -> None:
    """For one that is far shorter than a disk's sector. While its length stays, it is overwritten in place."""
    text = _as_text(kind, content).encode()
    with suppress(OSError), path.open("r+b", buffering=0) as file:
        if os.fstat(file.fileno()).st_size == len(text) and file.write(text) == len(text):
            if is_durable:
                sync(file.fileno())
            return
    write_document(path, kind, content)


def _as_text(kind: str, content: dict[str, Any]) -> str:
    return json.dumps({"format": f"meritnet {kind}", "version": FORMAT_VERSION, **content}) + "\n"


def sync(descriptor: int) -> None:
    """Wait until a file's content is on the disk."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # there, fsync leaves it in the drive's cache
        import fcntl

        with suppress(OSError):  # some file systems cannot
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def exclusive(path: Path, refusal: str, wait: float = 0) -> Iterator[None]:
    """Hold `path` against other processes, waiting so many seconds for it. The system lets go if this one dies."""
    lock = filelock.FileLock(f"{path.resolve()}.lock", timeout=wait, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(refusal) from None
    except OSError as error:
        raise UsageError(f"cannot lock {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def content_hash(path: Path) -> str:
    status = path.stat()
    return _content_hash(str(path), status.st_ino, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=limits.MAX_CLASS_FOLDER_FILES)
def _content_hash(path: str, *stamp: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
