"""Writes the lists and blocks of a table's cell as one line, which is all that trafilatura keeps of a cell."""

from lxml.html import HtmlElement
from lxml.html.builder import SPAN

from xpose_ray.web.preparation.elements import holds, make_plain, shown_text, text_bytes, unlinked_bytes

_LISTS = ("ul", "ol", "dl", "menu")
_ITEMS = ("li", "dt", "dd")


def flatten_cells(tree: HtmlElement) -> None:
    cells = (cell for cell in tree.iter("td", "th") if holds(cell, "li", "dd", "blockquote"))
    for cell in [cell for cell in cells if not holds(cell, "table")]:
        has_headers = cell.xpath("boolean(ancestor::table[1]//th)")
        for block in list(cell.iter(*_LISTS, "blockquote")):
            # In a table that only lays out the page, a list of links is a menu.
            if block.tag != "span" and (has_headers or 2 * unlinked_bytes(block) > text_bytes(block)):
                _flatten(block)


def _flatten(block: HtmlElement) -> None:
    separators = {part: _separator(part) for part in block.iter(*_LISTS, *_ITEMS, "blockquote", "p", "div")}
    for part, separator in separators.items():
        make_plain(part, "span")
        part.addprevious(SPAN(" "))
        part.append(SPAN(separator))


def _separator(part: HtmlElement) -> str:
    text = shown_text(part)
    if part.tag not in _ITEMS or not text or text[-1] in ".!?;:,。" or part.getnext() is None:
        return " "
    return ": " if part.tag == "dt" else "; "
