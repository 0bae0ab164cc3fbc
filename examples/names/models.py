"""Three simple finders of names, which disagree on whether Florence is a person or a place."""

import re

PEOPLE, PLACES = "Anna|Omar|Zoë|Mei|Ivan|Priya", "Oslo|Lima|Köln|Cairo|Osaka|Lagos"
BOTH = "Florence|Sydney|Victoria"


def finder(person, place):
    pattern = re.compile(rf"\b(?P<place>{place})\b|\b(?P<person>{person})\b")

    def find(batch):
        return [
            [[one.start(), one.end(), one.lastgroup] for one in pattern.finditer(text)]
            for text in batch["text"]
        ]

    return find


lists = finder(f"{PEOPLE}|{BOTH}", PLACES)
atlas = finder(PEOPLE, f"{PLACES}|{BOTH}")
grammar = finder(r"\w+(?= flew| opened)|(?<=with )\w+", r"(?<= to | in )[A-Z]\w+")
