"""Read rendered Markdown and HTML as a browser would."""

import re
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from collective_ci.report.text import JOINER


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.comments = []
        self.prose = self.text = ""
        self._open = []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._open += [tag] if tag in ("code", "script", "style") else []

    def handle_endtag(self, tag):
        if self._open[-1:] == [tag]:
            self._open.pop()

    def handle_comment(self, data):
        self.comments.append(data)

    def handle_data(self, data):
        self.text += data.replace(JOINER, "") if self._open in ([], ["code"]) else ""
        self.prose += " " if self._open else data

    @property
    def names(self):
        return [tag for tag, _ in self.tags]

    @property
    def references(self):
        """What GitHub would turn into a mention or a link. It looks at the text outside code."""
        return re.findall(r"@\w|#\d|\bGH-\d|https?://\w", self.prose)


def from_markdown(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))
