import gzip

import pytest

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.tables import decoding
from meritnet.tables.decoding import read_text
from meritnet.tables.reader import read_table
from meritnet.tables.table import ReadOptions


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 16)
    return tmp_path / "data"


# A statistical detector misreads or refuses each of these in some encoding.
@pytest.mark.parametrize("text", ["id\n©\n", "y,name\nno,½\n", "size\n12€\ncittà\n©\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_short_file_is_decoded_exactly(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize("end", ["", "\n", "\r", "\r\n", "\r\n\x1a"])
def test_the_only_windows_1252_character_may_come_last(path, end):
    path.write_bytes(("tea\n" * 5000 + "café" + end).encode("cp1252"))
    assert read_text(path) == "tea\n" * 5000 + "café\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("drink", ["tea", "café"])
def test_a_half_written_line_does_not_change_the_other_lines(path, encoding, drink):
    whole = f"x,y\n1,{drink}\n".encode(encoding)
    longer = f"x,y\n1,{drink}\n2,5€".encode(encoding)
    for size in range(len(whole), len(longer) + 1):
        path.write_bytes(longer[:size])
        table = read_table(path, ReadOptions(complete_last_lines=[]))
        assert (table.series("y").to_list(), table.notes) == ([drink], [])
    assert table.skipped_last_line


def test_a_last_line_that_is_known_to_be_complete_is_read(path):
    path.write_text("x,y\n1,a\n2,b")
    table = read_table(path, ReadOptions(complete_last_lines=[read_table(path).last_line_hash]))
    assert len(table) == 2 and not table.skipped_last_line


def test_lines_appended_during_a_read_are_ignored(path):
    path.write_text("a\nb\n")
    file = decoding.TextFile(path)
    path.write_text("a\nb\nc\n")
    assert list(file.lines()) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x,y\n" * 20 + b"1,\0\n", "line 21: a zero byte"),
        (b"x,\xe9\n" + b"x,y\n" * 20 + "x,é\n".encode(), "line 1: not utf-8"),
        (b"x,y\n" + b"a" * 200, "line 2: over 100 characters"),
        (gzip.compress(b"x,y\n" * 251), "over the limit"),
    ],
    ids=["zero byte", "mixed encodings", "long line", "large once unpacked"],
)
def test_refusals(path, monkeypatch, content, message):
    monkeypatch.setattr(limits, "MAX_LINE_CHARS", 100)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    path.write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_text(path)
