"""The line of each key in a TOML file, which tomllib does not give."""

import re

Place = tuple[str | int, ...]  # such as ("task", 0, "rows")

_KEY = re.compile(r"""\s*["']?([\w-]+)["']?\s*[=.]""")
_TABLE = re.compile(r"\s*\[\s*task\.([\w-]+)")


class KeyLines:
    def __init__(self, text: str) -> None:
        self.lines: dict[Place, int] = {}
        table: Place = ()
        tasks, is_in_text = 0, False
        for number, line in enumerate(text.split("\n"), start=1):
            if not is_in_text:
                if re.match(r"\s*\[\[\s*task\s*]]", line):
                    table, tasks = ("task", tasks), tasks + 1
                elif found := _TABLE.match(line):
                    table = ("task", tasks - 1, found[1])
                key = _KEY.match(line)
                self.lines.setdefault((*table, key[1]) if key else table, number)
            is_in_text ^= (line.count('"""') + line.count("'''")) % 2 == 1

    def line_of(self, place: Place, problem: str = "") -> int | None:
        """For a table, the line of its first key that `problem` names."""
        words = re.findall(r"\w+", re.sub(r"^task \S+: ", "", problem))
        places = [*((*place, word) for word in words), *(place[:size] for size in range(len(place), 0, -1))]
        return next((self.lines[one] for one in places if one in self.lines), None)
