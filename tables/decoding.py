"""From a file's bytes to its lines, however it was compressed, encoded and ended."""

import codecs
import gzip
import io
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, cast

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.encoding import digest

BLOCK_BYTES = 4 * limits.MB
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class TextFile:
    def __init__(self, path: Path, open_ends: Collection[str] | None = None) -> None:
        self.path = path
        self.open_end: str | None = None  # both known once it has been read to its end
        self.held_back = False
        self._open_ends = open_ends
        self.size = 0  # in bytes, decompressed
        try:
            self.encoding = self._detect_encoding()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UsageError(f"{path} is a damaged or incomplete gzip file") from None

    def blocks(self) -> Iterator[list[str]]:
        """Lines without their ends, a few megabytes at a time."""
        pending, number = "", 1
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)(), translate=True)
        for content in self._bytes():
            try:
                text = pending + decoder.decode(content, final=not content and self._open_ends is None)
            except UnicodeDecodeError as error:
                line = number + error.object[: error.start].count(b"\n")
                raise UsageError(
                    f"{self.path}, line {line}: not {self.encoding} text; save it as UTF-8"
                ) from None
            if "\0" in text:
                line = number + text[: text.index("\0")].count("\n")
                raise UsageError(f"{self.path}, line {line}: a zero byte, so this is not a text table")
            *lines, pending = text.split("\n")
            if len(pending) > limits.MAX_LINE_CHARS:
                raise UsageError(
                    f"{self.path}, line {number + len(lines)}: over {limits.MAX_LINE_CHARS:,} characters"
                )
            number += len(lines)
            if lines:
                yield lines
        if decoder.getstate()[1] & 1:  # a last CR, which might have had an LF after it
            yield [pending]
        elif pending := pending.rstrip("\x1a"):  # the end-of-file mark of old Windows programs
            self.open_end = digest(pending.encode())
            # A lone bracket closes a JSON list, which is whole or else does not parse.
            self.held_back = (
                self._open_ends is not None
                and self.open_end not in self._open_ends
                and pending.strip() not in ("", "]")
            )
            if not self.held_back:
                yield [pending]

    def _bytes(self) -> Iterator[bytes]:
        """As much as was there when the file was first looked at, and then one empty block."""
        with self._open() as file:
            left = self.size
            while content := file.read(min(BLOCK_BYTES, left)):
                left -= len(content)
                yield content
        yield b""

    def _open(self) -> IO[bytes]:
        with self.path.open("rb") as file:
            compressed = file.read(2) == b"\x1f\x8b"
        return cast(IO[bytes], gzip.open(self.path)) if compressed else self.path.open("rb")

    def _detect_encoding(self) -> str:
        head, valid, invalid = b"", False, False
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        with self._open() as file:
            while content := file.read(BLOCK_BYTES):
                head = head or content[:4096]
                self.size += len(content)
                if self.size > limits.MAX_FILE_BYTES:
                    raise UsageError(
                        f"{self.path} is over the limit of {limits.MAX_FILE_BYTES // limits.MB:,} MB"
                    )
                if not content.isascii():
                    text = decoder.decode(content)
                    sound = text.encode("utf-8", "ignore")
                    invalid |= len(sound) != len(text.encode("utf-8", "surrogateescape"))
                    valid |= not sound.isascii()
        for mark, encoding in _MARKS:
            if head.startswith(mark):
                return encoding
        if head.count(0) > len(head) // 4:
            return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
        # A file that mixes the two is read as UTF-8, and so refused at the first line that is not.
        return (
            "cp1252"
            if (invalid or (self._open_ends is None and decoder.decode(b"", final=True))) and not valid
            else "utf-8-sig"
        )
