import json
import random
from functools import partial

import pytest
from seqeval.scheme import BILOU, IOB1, IOB2, IOBES, Tokens

from meritnet.protocol.errors import UsageError
from meritnet.tables.conll import Tag, token_spans


@pytest.fixture
def read(read):
    return partial(read, labels=["label"])


def marked(table, column="label"):
    rows = zip(table.series("text"), map(json.loads, table.series(column)), strict=True)
    return [[(text[one["start"] : one["end"]], one["label"]) for one in spans] for text, spans in rows]


@pytest.mark.parametrize(
    ("scheme", "theirs", "letters"),
    [("BIO", IOB2, "BI"), ("IOB1", IOB1, "BI"), ("BIOES", IOBES, "BIES"), ("BIOES", BILOU, "BILU")],
)
def test_any_run_of_tags_gives_the_spans_of_seqevals_strict_mode(scheme, theirs, letters):
    rng, names = random.Random(0), ["O", *(f"{letter}-{label}" for letter in letters for label in "XY")]
    for _ in range(1000):
        run = rng.choices(names, k=rng.randint(1, 8))
        tags = [Tag({"L": "E", "U": "S"}.get(one[0], one[0]), one[2:]) for one in run]
        assert list(token_spans(tags, scheme)) == [
            (one.start, one.end) for one in Tokens(run, theirs).entities
        ]


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER B-PER O B-LOC",
        "I-PER I-PER B-PER O I-LOC",
        "B-PER E-PER S-PER O S-LOC",
        "B-PER L-PER U-PER O U-LOC",
    ],
)
@pytest.mark.parametrize("line", ["{1} {2}", "{1}\t{2}", "{1} NNP B-NP {2}", "{0}\t{1}\t{2}\t-"])
def test_each_scheme_and_layout(read, tags, line):
    words = zip(["Ada", "😀", "Bob", "#", '"Rome'], tags.split(), strict=True)
    lines = [line.format(number, *word) for number, word in enumerate(words, start=1)]
    table = read(
        "\r\n".join(["-DOCSTART- -X- -X- O", "", "# id = 1", *lines, "", "", line.format(1, "007", "O")])
    )
    assert table.series("text").to_list() == ['Ada 😀 Bob # "Rome', "007"]
    assert marked(table) == [[("Ada 😀", "PER"), ("Bob", "PER"), ('"Rome', "LOC")], []]


def test_tags_that_break_the_scheme_are_counted(read):
    table = read("a B-X\nb O\n\nc B-X\nd I-Y\ne O\nf B-X\ng O\nh B-Y\ni O\nj E-X\n")
    assert marked(table) == [[("a", "X")], [("c", "X"), ("f", "X"), ("h", "Y")]]
    assert table.notes == [
        "2 tags read as O for breaking the rules of BIO, the first in the sentence at line 4"
    ]


def test_another_column_of_tags_is_never_a_feature(read):
    content = "Ada B-NP B-PER\nran B-VP O\n\nso O O\n"
    assert list(read(content).columns) == ["text", "label"]
    assert list(read(content, labels=[]).columns) == ["text"]
    table = read(content, labels=["2"])
    assert list(table.columns) == ["text", "2"]
    assert marked(table, "2") == [[("Ada", "NP"), ("ran", "VP")], []]


@pytest.mark.parametrize(("line", "problem"), [("b", "it has no column 2"), ("b PER", "'PER' is no tag")])
def test_a_broken_line_is_named(read, line, problem):
    with pytest.raises(UsageError, match=f"line 10: {problem}"):
        read("a B-X\nb O\n\n" * 3 + line)


def test_a_table_stays_a_table(read):
    assert list(read("word\ttag\na\tB-X\nb\tO\n\nc\tO\n" + "d\tO\n" * 9).columns) == ["word", "tag"]
    assert list(read("1\tO\n2\tO\n3\tO\n").columns) == ["1", "2"]
    assert "text" not in read("a\tB-X\nb\tO\n\nc\tO\n", version=2).columns  # as an earlier task has read it


def test_a_half_written_sentence_waits(read):
    assert len(read("a B-X\nb O\n\n" * 3 + "c B-X\nd I-", complete_last_lines=[])) == 3
