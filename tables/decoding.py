"""Reading the lines of a text file, whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import itertools
import logging
import re
import time
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.encoding import digest

log = logging.getLogger("meritnet.data")

BLOCK_BYTES = 4 * limits.MB
START_BYTES = 256 * limits.KB
PROGRESS_SECONDS = 1.0
UTF_8 = "utf-8-sig"
_PUNCTUATION = "„“”‚‘’«»‹›…–—•\u00a0®™°".encode("cp1252")  # noqa: RUF001


def read_text(path: Path) -> str:
    """The whole text of a small file. Every line ends with a line feed."""
    return "".join(line + "\n" for line in TextFile(path).lines())


def check_size(path: Path, size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise UsageError(f"{path} is over the limit of {limits.MAX_FILE_BYTES // limits.MB:,} MB")


class TextFile:
    """Can be read many times. It ignores what is appended later, so every pass sees the same lines."""

    max_gzip_ratio: float = limits.MAX_GZIP_RATIO

    def __init__(
        self,
        path: Path,
        complete_last_lines: Collection[str] | None = None,
        known_encoding: str | None = None,
    ) -> None:
        """With `known_encoding`, lines in another encoding are no error. They are listed in `foreign_lines`."""
        self.path = path
        self.is_ascii = False
        self.foreign_lines: set[int] = set()
        self._known_encoding = known_encoding
        self._is_mixed = False
        self.last_line_hash: str | None = None  # see `Table`; both are set at the end of a pass
        self.skipped_last_line = False
        self._complete_last_lines = complete_last_lines or ()
        self._may_grow = complete_last_lines is not None
        self._progress_time = time.monotonic()
        self._size = limits.MAX_FILE_BYTES + 1  # how far to read, until the first pass has measured the file
        try:
            self.encoding, self._size = self._find_encoding_and_size()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UsageError(f"{path} is a damaged or incomplete gzip file") from None
        check_size(path, self._size)

    def lines(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self.blocks())

    def start(self) -> str:
        """Enough to tell the format by, however long the first line is."""
        return next(self._chunks())[0][:START_BYTES].decode(self.encoding, "replace")

    def whole(self) -> str:
        """With its own line ends, and with lines of any length, as programs write one JSON value."""
        if self._size > limits.MAX_WHOLE_FILE_BYTES:
            most = f"{limits.MAX_WHOLE_FILE_BYTES // limits.MB:,} MB"
            raise UsageError(f"{self.path} is over {most}, which is the limit for its format; split it")
        try:
            return b"".join(chunk for chunk, _ in self._chunks()).decode(self.encoding).rstrip("\x1a")
        except UnicodeDecodeError:
            raise UsageError(f"{self.path} is not {self.encoding} text; save it as UTF-8") from None

    def blocks(self) -> Iterator[list[str]]:
        """Lines without their line ends, a few megabytes at a time."""
        rest, number = "", 1
        encoding, errors = (UTF_8, "surrogateescape") if self._is_mixed else (self.encoding, "strict")
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
        for chunk, final in self._chunks():
            try:
                text = rest + decoder.decode(chunk, final)
            except UnicodeDecodeError as error:
                number += error.object[: error.start].count(b"\n")
                raise self.error(number, f"not {self.encoding} text; save it as UTF-8") from None
            if "\0" in text:
                number += text.count("\n", 0, text.index("\0"))
                raise self.error(number, "a zero byte, so this is not a text table")
            *lines, rest = text.split("\n")
            if lines and len(lines[0]) > limits.MAX_LINE_CHARS:  # the others are shorter than a block
                raise self.too_long(number)
            lines = self._unmix(lines, number)
            number += len(lines)
            if len(rest) > limits.MAX_LINE_CHARS:
                raise self.too_long(number)
            if lines:
                yield lines
        [rest] = self._unmix([rest], number)
        if decoder.getstate()[1] & 1:  # the file ends with CR, and the decoder still waits for an LF
            yield [rest]
        elif rest := rest.rstrip("\x1a"):  # the end-of-file mark of old Windows programs
            self.last_line_hash = digest(rest.encode())
            # A single "]" closes a JSON list. If that list is incomplete, the JSON parser refuses it.
            complete = self.last_line_hash in self._complete_last_lines or rest.strip() in ("", "]")
            self.skipped_last_line = self._may_grow and not complete
            if not self.skipped_last_line:
                yield [rest]

    def error(self, line: int, problem: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {problem}")

    def too_long(self, line: int) -> UsageError:
        return self.error(
            line, f"over {limits.MAX_LINE_CHARS:,} characters, which is the limit for a line or a cell"
        )

    def log_progress(self, rows: int) -> None:
        if time.monotonic() >= self._progress_time + PROGRESS_SECONDS:
            self._progress_time = time.monotonic()
            log.info("reading %s: %s rows so far", self.path, f"{rows:,}")

    def _unmix(self, lines: list[str], first: int) -> list[str]:
        for place, line in enumerate(lines if self._is_mixed else ()):
            if not line.isascii():
                content = line.encode(errors="surrogateescape")
                is_utf8 = content.decode(errors="replace") == line
                lines[place] = line if is_utf8 else content.decode("cp1252", "replace")
                if is_utf8 != (self.encoding == UTF_8):
                    self.foreign_lines.add(first + place)
        return lines

    def _chunks(self) -> Iterator[tuple[bytes, bool]]:
        """Unpacked bytes, with a decoder's `final` flag. A growing file may end inside a character."""
        with self.path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            while chunk := file.read(min(BLOCK_BYTES, self._size - file.tell())):
                if file is not raw and file.tell() > limits.SMALL_GZIP_BYTES:
                    self._check_unpacking(file.tell() / raw.tell())
                yield chunk, False
        yield b"", not self._may_grow

    def _check_unpacking(self, ratio: float) -> None:
        """By the ratio so far, so that a refusal need not wait for gigabytes to be unpacked."""
        expected = ratio * self.path.stat().st_size
        about = f"{self.path} unpacks to about {expected / limits.MB:,.0f} MB"
        if expected > 1.1 * limits.MAX_FILE_BYTES:
            raise UsageError(f"{about}, over the limit of {limits.MAX_FILE_BYTES // limits.MB:,} MB")
        if ratio > self.max_gzip_ratio:
            limit = f"over the limit of {self.max_gzip_ratio} times its packed size"
            raise UsageError(f"{about}, {limit}; if it really is your data, unpack it first")

    def _find_encoding_and_size(self) -> tuple[str, int]:
        """Fixed rules, because a statistical guess misreads short files, and row keys depend on the text."""
        head, size, utf8_bytes, multibyte, is_meant = b"", 0, 0, False, False
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        for chunk, final in self._chunks():
            head, size = head or chunk[:4096], size + len(chunk)
            text = decoder.decode(chunk, final)
            if not text.isascii():
                multibyte = True
                is_meant = is_meant or not all(
                    _may_be_cp1252(found[0]) for found in re.finditer(r"[^\0-\x7f]", text)
                )
            utf8_bytes += len(text) if text.isascii() else len(text.encode())
        if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return "utf-32", size
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16", size
        if head.count(0) > len(head) // 4:
            return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be", size
        all_utf8 = utf8_bytes + len(decoder.getstate()[0]) == size  # apart from a half-written character
        self.is_ascii = all_utf8 and not multibyte
        multibyte &= all_utf8 or is_meant
        self._is_mixed = multibyte and not all_utf8 and self._known_encoding is not None
        if self._is_mixed and self._known_encoding == "cp1252":
            return "cp1252", size
        # A new file that mixes UTF-8 and Windows-1252 counts as UTF-8, so its first Windows-1252 line is refused.
        return UTF_8 if multibyte or all_utf8 else "cp1252", size


def _may_be_cp1252(character: str) -> bool:
    """In Windows-1252, a letter before a punctuation mark, as in „Spaß“, is by chance a rare character of UTF-8."""
    first, *others = character.encode()
    return first > 0xC5 and first not in (0xE2, 0xEF) and all(byte in _PUNCTUATION for byte in others)
