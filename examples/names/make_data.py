"""Makes up 1,000 notes. In the first 400, the people and the places are marked already."""

import json
import random
import re
from pathlib import Path

BOTH = ["Florence", "Sydney", "Victoria"]
PEOPLE = ["Anna", "Omar", "Zoë", "Mei", "Ivan", "Priya"]
PLACES = ["Oslo", "Lima", "Köln", "Cairo", "Osaka", "Lagos"]
FORMS = [
    "{person} flew to {place} on day {day}.",
    "🎉 On day {day}, {person} opened a shop in {place}.",
    "We had lunch with {person} on day {day}.",
    "It rained in {place} on day {day}.",
    "Nobody called on day {day}.",
    "On day {day} we visited {either}.",
]


def make_note(day):
    random.seed(day)
    text, names = "", []
    for part in re.split("({person}|{place}|{either})", random.choice(FORMS).replace("{day}", str(day))):
        if words := {"{person}": PEOPLE, "{place}": PLACES, "{either}": BOTH}.get(part):
            label = random.choice(["person", "place"]) if words is BOTH else part.strip("{}")
            part = random.choice(words)
            names.append({"start": len(text), "end": len(text) + len(part), "label": label})
        text += part
    return {"note": f"N{day}", "text": text, "names": names}


if __name__ == "__main__":
    notes = (make_note(day) | ({} if day <= 400 else {"names": None}) for day in range(1, 1001))
    Path("notes.jsonl").write_text("".join(json.dumps(note) + "\n" for note in notes))
