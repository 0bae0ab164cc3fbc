"""Which texts are the same answer: in metrics, in votes and in the search for copies."""
# ruff: noqa: RUF001

import re
import string
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.words import standard_words
from tests.support.scoring import score, vote_without_labels

PERFECT = {"exact_match": 1, "token_f1": 1, "wer": 0, "cer": 0}


def text_rules(**rules):
    return Rules(kind="text", pay_by={"token_f1": 1}, **rules)


def metrics(label, answer, **rules):
    return score(text_rules(**rules), [label], {"a": [answer]})["nodes"][0]["metrics"]


SAME = [
    ("29", "29.00", "29.", "+29", "**29**", "２９", "٢٩", "२९", "2.9e1"),
    ("0.5", ".5", "0.50", "٠٫٥", "5E-1"),
    ("-5", "−5", "–5", "－５", "(-5)", '"-5.0"'),
    ("6e23", "6.0E+23"),
    ("0", "-0", "0.00"),
    ("1234567.5", "1,234,567.50", "12,34,567.5", "1'234'567.5", "1\u202f234\u202f567.5"),
    ("-$1,200", "$-1200", "−$1200.00"),
    ("50%", "50 %", "50.0％", "٥٠٪"),
    ("5 kg", "5kg", "5.0 KG"),
    ("1/2", "½", "1 / 2"),
    ("1 1/2", "1½"),
    ("-1/2", "−½"),
    ("10^2", "10²"),
    ("9:30 am", "09:30 A.M.", "9:30am"),
    ("10-20", "10–20", "10 - 20"),
    ("5%-10%", "5% - 10%"),
    ("$5-$10", "$5 - $10"),
    ("5€-10€", "5 € – 10 €"),
    ("COVID-19", "covid 19", "Covid‑19"),
    ("कोविडा-19", "कोविडा 19"),
    ("well-known", "well known"),
    ("1,2,3", "1, 2, 3"),
    ("No. 5", "no.5"),
    ("C++", "c++.", "`C++`", "Ｃ＋＋"),
    ("C++11", "C++ 11"),
    ("U.S.A.", "USA"),
    ("O'Neill", "O’Neill", "O´Neill", "Oʼneill", "“ONeill”"),
    ("São Paulo", "Sa\u0303o\u00a0Paulo", "SÃO PAULO"),
    ("Straße", "STRASSE", "Stra\u00adße"),
    ("ΟΔΟΣ", "οδος"),
    ("İzmir", "izmir"),
    ("今天天气很好", "今天天气很好。", "「今天，天气 很好！」"),
    ("温度是-5度", "温度是 −5 度"),
    ("ガラス", "ｶﾞﾗｽ"),
    ("नमस्ते दुनिया", "नमस्ते, दुनिया।"),
    ("สวัสดีครับ", "สวัสดี ครับ"),
    ("مرحبا", "\u200fمرحـــبا؟"),
    ("서울", unicodedata.normalize("NFD", "서울")),
    ("❤", "❤\ufe0f"),
    ("?", " ？"),
    ("A", "a", "(A)", "A."),
]
DIFFERENT = [
    ("5", "-5", "0.5", "50", "05", "5%", "$5", "€5", "-$5", "<5", ">5", "5‰"),
    ("3.14", "314", "31.4", "3,14", "3:14", "3/14", "3+14", "3*14", "3 -14"),
    ("10", "1.0", "100", "10²", "102", "1e10"),
    ("1½", "11/2"),
    ("0,500", "500", "0500"),
    ("12345678901234567890123456789012", "12345678901234567890123456789013"),
    ("1.10.0", "1.1.0", "1.10", "v1.10", "v1.1", "v110"),
    ("3:30", "3:03", "3:3", "330"),
    ("C", "C++", "C#", "C+", "C-"),
    ("A", "A+", "A-", "A1", "1", "an", "the", "B", "A, B", ""),
    ("vitamin", "vitamin A"),
    ("x", "-x", "x = 1", "x = -1", "x < 1"),
    ("是5度", "是-5度"),
    ("कल", "काल", "कील", "कुल"),
    ("ไม่", "ไม้", "ไม"),
    ("عَلِمَ", "عُلِمَ"),
    ("si", "sí"),
    ("", "?", "!", "...", "-", "+", "。", "\u200b", "👍", "👎", "🇺🇸", "🇸🇺"),
    ("good 👍", "good 👎"),
]


@pytest.mark.parametrize("spellings", SAME, ids=lambda texts: texts[0])
def test_spellings_of_one_answer(spellings):
    label, *others = spellings
    assert {answer: metrics(label, answer) for answer in others} == dict.fromkeys(others, PERFECT)


@pytest.mark.parametrize("texts", DIFFERENT, ids=lambda texts: texts[1])
def test_different_answers(texts):
    for place, label in enumerate(texts):
        for answer in texts[:place]:
            found = metrics(label, answer)
            assert found["exact_match"] == 0 and found["wer"] > 0 and found["cer"] > 0, (label, answer)


@pytest.mark.parametrize(
    ("label", "answer", "f1"),
    [
        ("The Eiffel Tower", "an Eiffel tower", 1),
        ("a 5-year plan", "5 year plan", 1),
        ("theory", "ory", 0),
        ("The The", "the", 2 / 3),
        ("-5", "5", 0),
        ("1/2", "1/3", 0),
        ("C++", "C", 0),
        ("$5", "5", 2 / 3),
        ("10-20", "20", 2 / 3),
        ("今天天气很好", "今天天气不好", 5 / 6),
        ("买了iPhone手机", "iphone", 1 / 3),
        ("น้ำดี", "ดี", 1 / 2),
        ("नमस्ते दुनिया", "नमस्ते", 2 / 3),
    ],
)
def test_shared_tokens(label, answer, f1):
    assert metrics(label, answer)["token_f1"] == pytest.approx(f1)


def test_error_rates_count_articles_and_each_character_of_a_script_without_spaces():
    assert metrics("the cat", "cat") == PERFECT | {"wer": 1 / 2, "cer": 4 / 7}
    found = metrics("今天天气很好。", "今天 天气不好")
    assert found["wer"] == found["cer"] == 1 / 6


@given(st.text() | st.text("0123456789.,:/-+e$' a"))
def test_only_a_blank_text_is_empty_and_the_unicode_form_does_not_count(text):
    words = standard_words(text)
    assert bool(words.tokens) == bool(text.strip()) and all(words.tokens)
    assert standard_words(unicodedata.normalize("NFD", text)) == words


@given(st.decimals(-(10**12), 10**12, places=3))
def test_a_number_counts_by_its_value(number):
    expected = [format(number.normalize() + 0, "f")]
    assert standard_words(f"{number:,.5f}").tokens == standard_words(f"{number}").tokens == expected


@pytest.mark.parametrize("text", ["\ufdfa" * 5000, "1e999 " * 833, "1e15 " * 1000], ids=lambda text: text[:4])
def test_a_text_cannot_grow_far_beyond_the_limit(text):
    assert len(standard_words(text).characters) < 4 * len(text)


def test_a_vote_counts_spellings_together_and_signs_apart():
    answers = np.array([["-4", "29.5"], ["4", "the 29.00"], ["4.0", "29"]], object)
    vote = vote_without_labels(text_rules(), answers)
    assert vote.answers.tolist() == ["4", "the 29.00"]
    assert vote.agreement.tolist() == pytest.approx([2 / 3, 2 / 3])


def test_a_copy_cannot_hide_behind_spelling_and_another_sign_is_no_copy():
    labels = [str(number) for number in range(100, 200)]

    def answer(wrong):
        return [wrong.format(label) if row % 4 == 0 else label for row, label in enumerate(labels)]

    sample = kind_of(text_rules()).sampler.for_labels(np.array(labels, object))
    own, respelt, negative = (sample(np.array(answer(form), object)) for form in ("{}1", "「{}1.0」", "-{}1"))
    assert np.array_equal(own, respelt) and not np.array_equal(own, negative)


def by_squads_formula(label, answer):
    """As its evaluation script for version 2.0 defines the two."""

    def tokens(text):
        kept = "".join(sign for sign in text.lower() if sign not in string.punctuation)
        return re.sub(r"\b(a|an|the)\b", " ", kept).split()

    gold, given = tokens(label), tokens(answer)
    shared = (Counter(gold) & Counter(given)).total()
    if not shared:
        return [float(gold == given)] * 2
    precision, recall = shared / len(given), shared / len(gold)
    return [float(gold == given), 2 * precision * recall / (precision + recall)]


PHRASES = st.lists(
    st.sampled_from(["a", "The", "an’", "-5", "5", "3.14", "314", "C++", "c", "好。", "好", "ß", "SS", "?"]),
    max_size=4,
).map(" ".join)


@pytest.mark.parametrize("rules", [{"normalize": "squad"}, {"version": 1}, {"version": 2}], ids=str)
@given(PHRASES, PHRASES)
def test_squads_rules_are_a_setting_and_were_the_earlier_rules(rules, label, answer):
    found = metrics(label, answer, **rules)
    assert [found["exact_match"], found["token_f1"]] == pytest.approx(by_squads_formula(label, answer))
