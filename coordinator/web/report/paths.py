"""A report is forwarded, so it must not say where its author keeps files."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

# The folders of any other absolute path, such as one in a library's message.
_FOLDERS = re.compile(r"""(?<![^\s'"(=])(?:[A-Za-z]:|~)?[/\\](?:[^\s/\\]+[/\\])+""")


class PathHider:
    def __init__(self, paths: Iterable[Path]) -> None:
        """Each of these will be called by as few of its last parts as tell it from the others."""
        left, self._short = set(paths), dict[str, str]()
        for parts in range(1, 1 + max((len(path.parts) for path in left), default=0)):
            ends = {path: Path(*path.parts[-parts:]).as_posix().lstrip("/") for path in left}
            times = Counter(ends.values())
            for path in [one for one in left if times[ends[one]] == 1 or len(one.parts) <= parts]:
                if path.name:
                    self._short |= dict.fromkeys(
                        map(str, (path, path.absolute(), path.resolve())), ends[path]
                    )
                left.remove(path)
        longest_first = sorted(self._short, key=len, reverse=True)
        self._known = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def name(self, name: str) -> str:
        """A model may be called by its file's path, and then by a column of that file."""
        found = self._known.match(name)
        if found and name[found.end() :][:1] in ("", "/"):
            return self._short[found[0]] + name[found.end() :]
        return name

    def message(self, text: str) -> str:
        return _FOLDERS.sub("", self._known.sub(lambda found: self._short[found[0]], text))
