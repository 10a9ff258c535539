"""The manual's pages, taken apart into code blocks, commands, mentions and links."""

import re
import shlex
from dataclasses import dataclass
from itertools import dropwhile, groupby
from pathlib import Path

from markdown_it import MarkdownIt

REPOSITORY = Path(__file__).parents[2]
MARK = re.compile(
    r"needs\s+(a\s+GPU|a\s+key|a\s+cloud\s+account|the\s+network|outside\s+data)|long\s+benchmark", re.IGNORECASE
)


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    """Without the variables that are set in front of it."""
    mark: str | None

    def __str__(self):
        return " ".join(self.words)

    @property
    def only_sets_up_the_shell(self):
        return self.words[0] == "export" or self.words == (".", ".venv/bin/activate")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    file: str | None
    """The file that it makes or changes, if the paragraph before it ends with that path and a colon."""

    @property
    def commands(self):
        if self.language != "sh":
            return []
        commands, standing_mark = [], None
        for line in self.text.replace("\\\n", " ").splitlines():
            mark = mark_in(" ".join(re.findall(r"(?:^|\s)#(.*)", line)))
            words = shlex.split(line, comments=True)
            if not words:
                standing_mark = mark or standing_mark
            for is_separator, part in groupby(words, lambda word: word in ("&&", "&")):
                if not is_separator and (command := _without_variables(part)):
                    commands.append(Command(command, mark or standing_mark))
        return commands


class Page:
    def __init__(self, name, text=None):
        self.name, self.file = name, REPOSITORY / name
        self.blocks, self.links, self.anchors = [], [], set()
        self.spans = []
        """Each piece of code in the prose, with the mark of its paragraph or of the page's first one."""
        paragraphs = []
        tokens = MarkdownIt().enable("table").parse(self.file.read_text() if text is None else text)
        for before, token in zip([None, *tokens], tokens, strict=False):
            if token.type in ("fence", "code_block"):
                file = re.search(r"`([\w/]+\.\w+)`:$", paragraphs[-1]) if before.type == "paragraph_close" else None
                self.blocks.append(Block(token.info, token.content, file and file[1]))
            elif token.type == "html_block":
                self.links += re.findall(r'(?:src|href)="([^"]*)"', token.content)
            elif token.type == "inline":
                if before.type == "heading_open":
                    self.anchors.add(_anchor(token))
                else:
                    paragraphs.append(token.content)
                self._read_inline(token, mark_in(token.content) or mark_in(" ".join(paragraphs[:1])))

    def __repr__(self):
        return self.name

    def _read_inline(self, token, mark):
        for child in token.children:
            if child.type == "code_inline":
                self.spans.append((child.content, mark))
            elif link := child.attrGet("href") or child.attrGet("src"):
                self.links.append(link)

    @property
    def commands(self):
        return [command for block in self.blocks for command in block.commands]

    @property
    def mentions(self):
        """The commands in the prose, which may be only the start of one."""
        pattern = r"(xpose|python|make|pip|uv|pytest|ray job) [^=]"
        return [Command(tuple(shlex.split(span)), mark) for span, mark in self.spans if re.match(pattern, span)]


def mark_in(text):
    found = MARK.search(text)
    return found and " ".join(found[0].lower().split())


def _without_variables(words):
    return tuple(dropwhile(lambda word: re.match(r"[A-Z_]+=", word), words))


def _anchor(heading):
    """As GitHub makes it."""
    title = "".join(child.content for child in heading.children)
    return re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")


PAGES = {
    name: Page(name)
    for file in sorted(
        [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md"), REPOSITORY / "benchmarks/README.md"]
    )
    if (name := file.relative_to(REPOSITORY).as_posix())
}
