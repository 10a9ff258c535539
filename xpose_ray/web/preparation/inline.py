"""Keeps the meaning of a sentence or a table's cell when its markup is taken away."""

import re

from lxml.html import HtmlElement
from lxml.html.builder import SPAN

from xpose_ray.web import dom

# Longer text in `sup` or `sub` is small print.
MAX_SCRIPT_CHARS = 12
MAX_PHRASE_CHARS = 60

_SIGNS = "0123456789+-−–=()"
_CHARACTERS = {"^": str.maketrans(_SIGNS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾"), "_": str.maketrans(_SIGNS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")}
_MARK_OF_NAME = {
    **dict.fromkeys(("sup", "super", "superscript", "align-super", "numerator"), "^"),
    **dict.fromkeys(("sub", "subscript", "align-sub", "denominator"), "_"),
}
_WORD_ENDING = re.compile(r"(?i)st|nd|rd|th|[eè]re?s?|res?|i?[eè]?mes?|es?|de|ste|nde|lles?|[oa]s?|r|tm|sm|[\Wºª]+")
_CLAUSE_ENDS = tuple('.,;:!?”"。，')
_ORDINAL_SIGNS = {"o": "º", "a": "ª"}
_NOTE_NAME = re.compile(r"foot-?note|end-?note|note-?ref|fn-?ref|(?<![a-z])(?:fn|ref|reference|cite|citation)(?![a-z])")
_NOTE_MARK = re.compile(r"[\[(]?(?:\d{1,3}(?:[,–-] ?\d{1,3})*|[a-z]|[ivx]+|[*†‡§]+)[\])]?")
_NOT_A_WORD = re.compile(r"icon|symbol|tooltip|popup|popover|hover|share|caption|credit|(?<![a-z])(?:ads?|fa)(?![a-z])")
_LETTER = re.compile(r"\w")
_LISTS = ("ul", "ol", "dl", "menu")
_ITEMS = ("li", "dt", "dd")


def write_raised_and_lowered(tree: HtmlElement) -> None:
    """Writes 10<sup>4</sup> as 10⁴ and removes footnote marks, so that neither runs into a number."""
    for link in [link for link in tree.iter("a") if "#" in link.get("href", "") or link.get("role") is not None]:
        if _is_note_link(link):
            dom.replace_with_text(link, "")
    for element in reversed(list(tree.iter("sup", "sub", "span", "small"))):
        if (mark := _mark(element)) and (text := dom.shown_text(element)):
            before, after = dom.text_before(element), dom.text_after(element)
            if mark == "^" and _is_note(element, text, before, after):
                dom.replace_with_text(element, "")
            elif len(text) <= MAX_SCRIPT_CHARS:
                raw = element.text_content()
                written = _written(text, mark, before, after)
                dom.replace_with_text(element, " " * raw[0].isspace() + written + " " * raw[-1].isspace())


def _mark(element: HtmlElement) -> str | None:
    """`^` for a raised element and `_` for a lowered one."""
    if element.tag in _MARK_OF_NAME:
        return _MARK_OF_NAME[element.tag]
    classes = element.get("class", "").lower().split()
    if "num" in classes and (element.tail or "").startswith(("/", "⁄")):
        return "^"
    named = [dom.declarations(element).get("vertical-align", ""), *classes]
    return next((_MARK_OF_NAME[name] for name in named if name in _MARK_OF_NAME), None)


def _is_note_link(link: HtmlElement) -> bool:
    if link.get("role") == "doc-noteref":
        return True
    if not _NOTE_MARK.fullmatch(text := dom.shown_text(link)):
        return False
    if text[0] == "[" or link.getparent().tag == "sup" or dom.holds(link, "sup"):
        return True
    # In "see note 3" the number is a word of the sentence.
    is_attached = bool(dom.text_before(link)[-1:].strip())
    return is_attached and bool(link.get("href", "").startswith("#") or _NOTE_NAME.search(dom.names(link)))


def _is_note(element: HtmlElement, text: str, before: str, after: str) -> bool:
    # Once its links are gone, a group of marks leaves its commas and brackets.
    if text[0] + text[-1] == "[]" or (len(element) and not text.strip("[](),–- ")):
        return True
    if not _NOTE_MARK.fullmatch(text):
        return False
    follows_clause = before.endswith(_CLAUSE_ENDS) and not _WORD_ENDING.fullmatch(text) and not after[:1].isalnum()
    return dom.holds(element, "a") or follows_clause or bool(_NOTE_NAME.search(dom.names(element)))


def _written(text: str, mark: str, before: str, after: str) -> str:
    if text.isdigit() and mark == "^" and re.match(r"\s*[/⁄]\s*[\d₀-₉]", after):
        return f" {text}" if before[-1:].isdigit() else text
    if text.isdigit() and mark == "_" and re.search(r"\d\s*[/⁄]\s*$", before[-8:]):
        return text
    if not text.strip(_SIGNS):
        return text.translate(_CHARACTERS[mark])
    if mark == "^" and _WORD_ENDING.fullmatch(text):
        return _ORDINAL_SIGNS.get(text, text)
    if not before[-1:].strip():
        return text
    return f"{mark}{text}" if text.isalnum() and not after[:1].isalnum() else f"{mark}({text})"


def keep_words_of_sentences(tree: HtmlElement) -> None:
    """trafilatura drops dates, buttons and elements with certain classes, even from the middle of a sentence."""
    for time in list(tree.iter("time")):
        in_text = dom.is_inside(time, "p", "td", "th", "dt", "dd", "blockquote", "h2", "h3", "h4")
        if in_text or _LETTER.search(dom.text_before(time) + dom.text_after(time)):
            dom.make_plain(time, "span")
    for element in [part for block in tree.iter("p") for part in block.iter("span", "button", "label")]:
        if element.tag == "span" and not element.attrib:
            continue
        text = dom.shown_text(element)
        if len(text) > MAX_PHRASE_CHARS or not _LETTER.search(text) or _NOT_A_WORD.search(dom.names(element)):
            continue
        before, after = dom.text_before(element).rstrip(), dom.text_after(element)
        continues_sentence = before and before[-1] not in ".!?。" and after.strip()
        if continues_sentence or (not before and after.lstrip()[:1].islower()):
            dom.make_plain(element, "span")


def flatten_cells(tree: HtmlElement) -> None:
    """Writes the lists and blocks of a cell as one line, which is all that trafilatura keeps of a cell."""
    cells = (cell for cell in tree.iter("td", "th") if dom.holds(cell, "li", "dd", "blockquote"))
    for cell in [cell for cell in cells if not dom.holds(cell, "table")]:
        has_headers = cell.xpath("boolean(ancestor::table[1]//th)")
        for block in list(cell.iter(*_LISTS, "blockquote")):
            # In a table that only lays out the page, a list of links is a menu.
            if block.tag != "span" and (has_headers or dom.is_mostly_unlinked(block)):
                _flatten(block)


def _flatten(block: HtmlElement) -> None:
    separators = {part: _separator(part) for part in block.iter(*_LISTS, *_ITEMS, "blockquote", "p", "div")}
    for part, separator in separators.items():
        dom.make_plain(part, "span")
        part.addprevious(SPAN(" "))
        part.append(SPAN(separator))


def _separator(part: HtmlElement) -> str:
    text = dom.shown_text(part)
    if part.tag not in _ITEMS or not text or text[-1] in ".!?;:,。" or part.getnext() is None:
        return " "
    return ": " if part.tag == "dt" else "; "
