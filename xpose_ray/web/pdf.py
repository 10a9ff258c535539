"""A PDF's title and text. A scan has none."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import pypdfium2

from xpose_ray.web.pdf_lines import Line, body_size, page_lines
from xpose_ray.web.pdf_margins import without_running_lines

MAX_TITLE_CHARS = 150
MAX_NOTE_SIZE = 0.95

_FILE_NAME = re.compile(r"\.\w{3,4}\Z|\A(?:untitled|microsoft word|document\d*\Z)", re.IGNORECASE)
_NOTE_MARK = re.compile(r"[\d*†‡]")
_WORD = re.compile(r"[^\W_]+")
_LINE_END_HYPHEN = re.compile(r"(?<=[^\W_])([-\u2010\xad])\n(?=([^\W_]+))")
_WORD_AT_END = re.compile(r"[^\W_]+\Z")
# These programs break words unless they are told not to.
_TYPESETTERS = re.compile("TeX|dvip|InDesign|Quark|groff")


def title_and_text(data: bytes) -> tuple[str, str]:
    document = pypdfium2.PdfDocument(data)
    pages = without_running_lines([page_lines(page) for page in document])
    title, *makers = (" ".join(document.get_metadata_value(name).split()) for name in ("Title", "Creator", "Producer"))
    text = _with_whole_words("\n".join(line.text for line in _reading_order(pages)), makers)
    return title if title and not _FILE_NAME.search(title) else text.partition("\n")[0][:MAX_TITLE_CHARS], text


def _reading_order(pages: Sequence[Sequence[Line]]) -> Iterator[Line]:
    """Footnotes that would stand in the middle of a sentence go to the end."""
    small = MAX_NOTE_SIZE * body_size(pages)
    notes: list[Line] = []
    for lines in pages:
        end = max((n for n, line in enumerate(lines, 1) if line.size >= small), default=len(lines))
        if end == len(lines) or not _NOTE_MARK.match(lines[end].text) or lines[end - 1].text[-1] in ".!?。":
            end = len(lines)
        yield from lines[:end]
        notes += lines[end:]
    yield from notes


def _with_whole_words(text: str, makers: Sequence[str]) -> str:
    """A hyphen at a line's end may break a word or belong to a compound. The rest of the document says which."""
    breaks = list(_LINE_END_HYPHEN.finditer(text))
    if not breaks:
        return text
    lowered = text.lower().replace("\u2010", "-")
    words = Counter(_WORD.findall(lowered))
    compounds = {(_word_before(lowered, each.start()), each[1]) for each in re.finditer(r"-([^\W_]+)", lowered)}
    halves = {each.start(): (_word_before(text, each.start()), each[2]) for each in breaks}
    # Browsers break words with a hyphen of their own, so that a plain one is always the author's.
    kinds = {each[1] for each in breaks if "".join(halves[each.start()]).lower() in words}
    kinds |= {"-"} if any(map(_TYPESETTERS.search, makers)) else {"\u2010"}

    def mended(found: re.Match[str]) -> str:
        first, second = halves[found.start()]
        if found[1] == "\xad" or (first + second).lower() in words:
            return "" if (first + second).isalpha() else "-"
        is_compound = (
            (first.lower(), second.lower()) in compounds
            or not (first + second).isalpha()
            or first[-1].isupper() != second[0].isupper()
            or all(len(half) > 2 and words[half.lower()] > pieces[half.lower()] for half in (first, second))
        )
        return "-" if is_compound or found[1] not in kinds else ""

    pieces = Counter(half.lower() for pair in halves.values() for half in pair)
    return _LINE_END_HYPHEN.sub(mended, text).replace("\xad", "")


def _word_before(text: str, end: int) -> str:
    return "".join(_WORD_AT_END.findall(text, max(end - 40, 0), end))
