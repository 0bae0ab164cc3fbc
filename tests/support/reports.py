"""A report, as its reader sees it."""

import html
import re

MARKUP = "\"'><img src=x>"


def text_of(markup):
    """Without what shows only on hover, or only on a phone."""
    shown = re.sub(r"<(style|title|small)\b.*?</\1>|<[^>]*>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(shown).split())


class Page:
    def __init__(self, path):
        self.html = path.read_text(encoding="utf-8")
        self.text, self.headline = text_of(self.html), text_of(re.search("<h1>.*</h1>", self.html)[0])

    def rows(self, section):
        own = self.html.split(f'id="{section}"')[1].split("</section>")[0]
        rows = re.findall(r"<tr\b.*?</tr>", own, re.DOTALL)
        return [list(map(text_of, re.findall(r"<t[dh]\b.*?</t[dh]>", row, re.DOTALL))) for row in rows]
