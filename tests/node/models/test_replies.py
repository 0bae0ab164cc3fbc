"""What a language model's reply is read as."""

import numpy as np
import pytest

from meritnet.node.models.adapters.replies import Gap, Reply, ReplyReader, Token
from meritnet.protocol.wire.answer_form import AnswerForm

LETTERS, SPAM, STARS = list("ABCDEFGHIJ"), ["ham", "spam"], [1, 2, 3, 4, 5]
MOODS = ["negative", "neutral", "positive", "very_positive"]


def read(text, classes=None, cut=False, **form):
    found = ReplyReader(AnswerForm(classes=classes, **form)).read(Reply(text, is_cut_off=cut))
    return None if isinstance(found, Gap) else np.asarray(found.value).tolist()


def cases(classes, table):
    return [(classes, text, right) for right, texts in table.items() for text in texts]


@pytest.mark.parametrize(
    ("classes", "text", "right"),
    cases(
        LETTERS,
        {
            "B": [
                "This is a hard one. Answer: B",
                "b",
                "(B)",
                "**B**",
                "B) Paris",
                "B. A city in France",
                "Answer: b",
                "**Answer:** B",
                "**Answer**: (B) Paris",
                "### Answer\nB",
                "I think it's B.",
                "Answer: I, personally, think B",
                "Answer: I (personally) think B",
                "Answer: I, for one, would say B",
                "Answer: I think B",
                "Answer: a (rare) case of B",
                "This is a (rare) case. B",
                "I would go with B",
                "A good guess is B.",
                "The answer is (B).",
                "The correct option is B, not A.",
                "The answer is B because A is too small and C too large.",
                "The answer is not A. It is B.",
                "A is wrong. B is right. C is incorrect.",
                "A) too small\nB) fits\nC) too large\n\nFinal answer: B",
                "A) too small\nC) too large\n\n**B**",
                "Both A and C fail, so $\\boxed{B}$",
                "\\boxed{\\text{B}}",
                "The final answer is:\n\n**B**",
                "<answer>B</answer>",
                "Answer: A\nWait, that is wrong. The answer is B.",
                "Answer: B\nMany think the answer is A.",
                "Answer: B\nExplanation: A is a trap.",
                "Answer: B. Vitamin C",
                "<think>Answer: A</think>\nB",
                "It must be A, or not.</think>B",
                '```json\n{"reasoning": "The answer is A? No.", "answer": "B"}\n```',
                "{'answer': 'B'}",
                'The format is {"answer": "A"}. Final answer: B',
                "答案是B",
                "B is the correct answer. A is tempting.",
                "Option A is tempting, but the correct one is B.",
            ],
            "A": [
                "A",
                "Answer: A",
                "The answer is A because it fits.",
                "I choose A.",
                "A. Paris",
                "Answer: A (Paris)",
                "A (Paris) is correct.",
            ],
            "I": ["I think the answer is I.", "I", "Answer: I, because it fits, unlike the rest"],
            None: [
                "This is a hard one.",
                "a (rare) case",
                "Answer: I would need more information",
                "Answer: I was unable to find it",
                "Answer: I, sadly, cannot tell",
                "A tough question. I don't know.",
                "I'm sorry, I can't help with that.",
                "Answer: A good question",
                "Vitamin C is the key, e.g. in fruit.",
                "A or B",
                "Answer: A, B",
                "Answer: (A) or (B)",
                "Answer: A/B",
                "A) too small\nB) fits",
                "The answer is A. The answer is B.",
                "Answer: A. Wait, it could be C.",
                "It might be B. Final answer: none of them",
                "I can't say whether the answer is B.",
                "<think>The answer is B",
                "Answer: K",
                '{"answer": null, "closest": "B"}',
                '{"answer": ["A", "B"]}',
                " ",
            ],
        },
    )
    + cases(
        SPAM,
        {
            "ham": [
                "This is not spam. Answer: ham",
                "Not spam, ham.",
                "Spam? No, this is ham.",
                "Ham, not spam",
                "It's ham rather than spam.",
                "I don't think this is spam; it is ham.",
                "It has no links and is ham.",
                "There is no doubt that it is ham",
                "Spam is unlikely. It is HAM.",
                "Ham. Real spam would have a link.",
                "Spam often has links. This has none, so it is ham.",
                "Spam or ham? Ham.",
                "It mentions spam.\nLabel: ham",
                '{"spam": false, "ham": true}',
                '{"Label": "Ham", "why": "little spam"}',
                "_ham_",
                "It looks like spam but is actually ham.",
                "Classification: **HAM**\n\nReason: spam would have links",
                "I'd call it ham overall, despite some signs of spam.",
            ],
            None: [
                "This is not spam.",
                "It isn’t spam",
                "non-spam",
                "spam-free",
                "A hamster",
                "Spam is unwanted mail. This one is from a friend.",
                "The probability of spam is low.",
                "I refuse to write spam.",
                "It could be spam or ham.",
                "Neither spam nor ham",
                "Is it spam?",
                "I cannot tell if it is spam.",
                "It looks like spam. Answer: unsure",
                "Spam: 40%\nHam: 60%",
            ],
        },
    )
    + cases(
        MOODS,
        {
            "very_positive": ["Very positive!", "It is very-positive", "VERY_POSITIVE"],
            "positive": ["Positive. It has negative parts too.", "Sentiment: positive (not very positive)"],
            None: ["Positive, but mostly negative", "It starts positive and ends negative."],
        },
    )
    + cases(["spam", "not spam"], {"not spam": ["This is not spam.", "Not spam"], "spam": ["It is spam"]})
    + cases(
        ["no", "yes"],
        {
            "yes": ["Yes, there is no doubt.", "There is no reason to refuse, so yes.", '{"answer": true}'],
            "no": ["No.", "No, it is not.", "The answer is no", "No it isn't"],
            None: ["I have no idea.", "No idea", "Yes and no.", "Nope"],
        },
    )
    + cases(
        ["billing", "other"],
        {"billing": ["On the other hand, it is about billing."], "other": ["It is other."]},
    )
    + cases(["C", "C++", "C#"], {"C++": ["It is C++."], "C#": ["C#"], "C": ["It is C."]})
    + cases(["hId", "hid"], {"hId": ["It is hId."], None: ["HID"]})
    + cases(
        ["正面", "负面"], {"负面": ["这条评论是负面的。", '{"answer": "\\u8d1f\\u9762"}'], None: ["不是正面"]}
    )
    + cases(
        [-1, 0, 1, 10], {-1: ["−1", "It is -1."], 10: ["It is 10."], 1: ["1.0"], None: ["It is 1.5", "100"]}
    )
    + cases(
        STARS,
        {
            4: ["4/5", "I give it 4 out of 5 stars.", "On a scale of 1 to 5, it is a 4.", "Rating: 4"],
            None: ["There are 2 problems here.", "3-4", "3 or 4"],
        },
    ),
)
def test_a_class(classes, text, right):
    assert read(text, classes) == right


@pytest.mark.parametrize(
    ("classes", "text", "right"),
    cases(
        None,
        {
            -5.5: ["−5.5", "It is –5.5 °C.", "minus 5.5", "(5.5)", "-5,5"],
            -12: ["-$12", "$-12", "The balance is −€12."],
            1500: ["1.5E3", "About 1.5e+3.", "1,500", "1 500 €", "1.5 × 10^3", "$1.5k", "\\boxed{1{,}500}"],
            0.2: [
                "20%",
                "About 20 %.",
                "20 percent",
                "$\\boxed{20\\%}$",
                ".2",
                '{"answer": "20%"}',
                "2×10⁻¹",
            ],
            1250.5: ["About 1,250.5 euros", "1.250,5", "1'250.5"],
            1_200_000: ["1.2 million", "$1.2M", "12,00,000"],
            150: [
                "3 rooms at 50 each. Answer: 150",
                "3 * 50 = 150",
                "Answer: 3 × 50 = 150",
                "Answer: 150 (3 × 50)",
                "Answer: 150, for 3 rooms",
                "It has 3 rooms, so the price is 150.",
                "Step 1: take 100.\nStep 2: add 50.\n\n**150**",
                "100 and 50 more\n#### 150",
                "150\n\nThat is 3 rooms at 50.",
                "Not 140 but 150",
                "The 2nd GPT-4 guess: 150kg",
                "- 150",
                "For this 3-bedroom house: $150. I am 90% sure.",
                '{"rooms": 3, "answer": 1.5e2}',
                "<think>140</think>150",
            ],
            None: [
                "10-20",
                "Between 10 and 20",
                "Answer: 10 to 20",
                "Answer: 3/4",
                "\\boxed{\\frac{3}{4}}",
                "2^10",
                "\\boxed{\\sqrt{2}}",
                "2030-01-31",
                "12:30",
                "1.2.3",
                "1e999",
                "NaN",
                "Confidence: 90%",
                "More than 100",
                "The price is 100. With tax that makes 120.",
                "It has 3 rooms and costs 150.",
                "I cannot estimate prices after 2023.",
                '{"answer": true}',
            ],
        },
    ),
)
def test_a_number(classes, text, right):
    assert read(text, classes) == right


@pytest.mark.parametrize(
    ("classes", "text", "right"),
    [
        (LETTERS, "B", "B"),
        (LETTERS, "Answer: B. The reason is that the", "B"),
        (LETTERS, "Let me see. Maybe the answer is B. But then", None),
        ([1, 10], "1", None),
        (None, "Answer: 12", None),
        (None, "1. First we", None),
        (None, "12\nThat is because", 12),
    ],
)
def test_a_reply_that_was_cut_off_counts_only_if_it_began_with_a_whole_answer(classes, text, right):
    assert read(text, classes, cut=True) == right


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("art, sport", [1, 0, 1]),
        ("- Art\n- Sport", [1, 0, 1]),
        ("It is about sport, not art or news.", [0, 0, 1]),
        ("It reads like news. Answer: art", [1, 0, 0]),
        ("art: no\nnews: yes\nsport: no", [0, 1, 0]),
        ('{"answer": ["news"], "why": "a little art"}', [0, 1, 0]),
        ('{"answer": []}', [0, 0, 0]),
        ("None of them.", [0, 0, 0]),
        ("I can't help with that.", None),
        ("", None),
    ],
)
def test_tags(text, right):
    assert read(text, ["art", "news", "sport"], type="tags") == right


@pytest.mark.parametrize(
    ("form", "text", "right"),
    [
        ({"quantiles": [0.1, 0.9]}, "100 200", [100, 200]),
        ({"quantiles": [0.1, 0.9]}, "[1,2]", [1, 2]),
        ({"quantiles": [0.1, 0.9]}, '{"0.9": 8, "0.1": -5}', [-5, 8]),
        ({"quantiles": [0.1, 0.9]}, "10%: 5, 90%: 8", [5, 8]),
        ({"quantiles": [0.1, 0.9]}, "For 3 rooms. Answer: 5, 8", [5, 8]),
        ({"quantiles": [0.1, 0.9]}, "1, 2.5 or 4", None),
        ({"quantiles": [0.1, 0.9]}, "0.1: 5", None),
        ({"outputs": ["width", "height"]}, "**Height**: 2, width = 3", [3, 2]),
        ({"outputs": ["width", "height"]}, "A height of about 2 and a width of about 3", None),
    ],
)
def test_several_numbers(form, text, right):
    assert read(text, **form) == right


@pytest.mark.parametrize(
    ("text", "right"),
    [
        (" Yes: 1, 2.5 or 4", "Yes: 1, 2.5 or 4"),
        ("The answer is no.", "The answer is no."),
        ("Question: Why? Answer: So.", "Question: Why? Answer: So."),
        ("<think>Rome?</think> Paris", "Paris"),
        ("It is in France.\n**Final answer:** Paris", "Paris"),
        ("So \\boxed{\\frac{1}{2}}.", "\\frac{1}{2}"),
        ('```json\n{"answer": "Paris"}\n```', "Paris"),
        ("", ""),
        ("<think>Paris", None),
    ],
)
def test_text(text, right):
    assert read(text, type="text") == right


def tokens(*steps):
    """A step is a token, or the alternatives with the written one first."""
    steps = [step if isinstance(step, dict) else {step: 1.0} for step in steps]
    return [
        Token(next(iter(step)).encode(), [(text.encode(), p) for text, p in step.items()]) for step in steps
    ]


CRIMES = ["fraud", "theft"]


@pytest.mark.parametrize(
    ("classes", "text", "steps", "right"),
    [
        (
            CRIMES,
            "The answer is fraud",
            ["The", " answer", " is", {" fraud": 0.6, " theft": 0.2, " the": 0.2}],
            [0.75, 0.25],
        ),
        (CRIMES, "The answer is fraud", ["The"], [1, 0]),
        (CRIMES, "Fraud", [{"Fra": 0.3, "The": 0.3, " fraud": 0.3, "theft": 0.2}, "ud"], [0.75, 0.25]),
        (
            CRIMES,
            "Not theft. Answer: fraud",
            ["Not", " theft", ". Answer:", {" fraud": 0.9, " theft": 0.1}],
            [0.9, 0.1],
        ),
        (
            CRIMES,
            "fraud",
            ["<think>", "fraud", "</think>", {"fraud": 0.7, "theft": 0.3}, "<|im_end|>"],
            [0.7, 0.3],
        ),
        (
            CRIMES,
            '{"answer": "fraud"}',
            ["```json\n", '{"answer', '": "', {"fraud": 0.7, "the": 0.3}, '"}', "```"],
            [0.7, 0.3],
        ),
        (CRIMES, "fraud", [{"some": 0.5, "theft": 0.5}, "thing else"], [1, 0]),
        (["A", "B"], '{"answer":"B"}', ['{"answer', {'":"B': 0.8, '":"A': 0.2}, '"}'], [0.2, 0.8]),
        ([1, 2, 10], "1", [{"1": 0.5, "2": 0.3, "10": 0.2}], [0.5, 0.3, 0.2]),
        ([1, 2, 10], "2", [{"2": 0.5, "1": 0.3, "10": 0.2}], [0.3, 0.5, 0.2]),
        ([1, 2, 10], "10", [{"1": 0.8, "2": 0.2}, {"0": 0.75, "<|im_end|>": 0.25}], [0.2, 0.2, 0.6]),
        ([1, 2, 10], "1", [{"1": 0.8, "2": 0.2}, {"": 0.5, ".": 0.25, "0": 0.25}], [0.6, 0.2, 0.2]),
        (
            ["ok", "very bad", "very good"],
            "very good",
            [{"very": 0.8, "ok": 0.2}, {" good": 0.75, " bad": 0.25}],
            [0.2, 0.2, 0.6],
        ),
        (["ok", "very bad", "very good"], "ok", [{"ok": 0.6, "very": 0.4}], [0.6, 0.2, 0.2]),
        (["card_lost", "card_fee"], "card_fee", ["card", "_", {"fee": 0.7, "lost": 0.3}], [0.3, 0.7]),
    ],
)
def test_probabilities_are_read_at_the_tokens_of_the_answer(classes, text, steps, right):
    reader = ReplyReader(AnswerForm(type="probabilities", classes=classes))
    assert list(reader.read(Reply(text, tokens(*steps))).value) == pytest.approx(right)
