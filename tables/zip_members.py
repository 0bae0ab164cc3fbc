"""The members of a zip archive, also those packed with Zstandard, which Python reads only from 3.14 on."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import zstandard

from meritnet.protocol.errors import UsageError
from meritnet.tables.decoding import check_size

ZSTANDARD = 93
_LENGTHS_AT = 26  # in a member's header: the lengths of its name and of its extra field, which end the header


def read_members(path: Path, wanted: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as raw:
            members = [one for one in archive.infolist() if wanted.fullmatch(one.filename)]
            check_size(path, sum(one.file_size for one in members))
            for one in members:
                is_usual = one.compress_type != ZSTANDARD
                yield one.filename, archive.read(one) if is_usual else _unpack(path, raw, one)
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError):
        raise UsageError(f"{path} is a damaged or incomplete archive") from None


def _unpack(path: Path, raw: BinaryIO, member: zipfile.ZipInfo) -> bytes:
    raw.seek(member.header_offset + _LENGTHS_AT)
    raw.seek(sum(struct.unpack("<HH", raw.read(4))), 1)
    packed = raw.read(min(member.compress_size, path.stat().st_size))
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        content: bytes = reader.read(member.file_size)
    except zstandard.ZstdError:
        raise zipfile.BadZipFile from None
    if zlib.crc32(content) != member.CRC:
        raise zipfile.BadZipFile
    return content
