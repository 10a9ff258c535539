"""Keeps a sentence's meaning when its markup is taken away."""

import re

from lxml.html import HtmlElement

from xpose_ray.web.lines import text_after, text_before
from xpose_ray.web.preparation.elements import make_plain, names, replace_with_text, shown_text
from xpose_ray.web.preparation.styles import declarations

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
_ORDINAL_SIGNS = {"o": "º", "a": "ª"}
_NOTE_NAME = re.compile(r"foot-?note|end-?note|note-?ref|fn-?ref|(?<![a-z])(?:fn|ref|reference|cite|citation)(?![a-z])")
_NOTE_MARK = re.compile(r"[\[(]?(?:\d{1,3}(?:[,–-] ?\d{1,3})*|[a-z]|[ivx]+|[*†‡§]+)[\])]?")
_NOT_A_WORD = re.compile(r"icon|symbol|tooltip|popup|popover|hover|share|caption|credit|(?<![a-z])(?:ads?|fa)(?![a-z])")
_LETTER = re.compile(r"\w")


def write_raised_and_lowered(tree: HtmlElement) -> None:
    """Writes 10<sup>4</sup> as 10⁴ and removes footnote marks, so that neither runs into a number."""
    for link in [link for link in tree.iter("a") if "#" in link.get("href", "") or link.get("role") is not None]:
        if _is_note_link(link):
            replace_with_text(link, "")
    for element in reversed(list(tree.iter("sup", "sub", "span", "small"))):
        if (mark := _mark(element)) and (text := shown_text(element)):
            before, after = text_before(element), text_after(element)
            if mark == "^" and _is_note(element, text, before, after):
                replace_with_text(element, "")
            elif len(text) <= MAX_SCRIPT_CHARS:
                raw = element.text_content()
                written = _written(text, mark, before, after)
                replace_with_text(element, " " * raw[0].isspace() + written + " " * raw[-1].isspace())


def _mark(element: HtmlElement) -> str | None:
    """`^` for a raised element and `_` for a lowered one."""
    if element.tag in _MARK_OF_NAME:
        return _MARK_OF_NAME[element.tag]
    classes = element.get("class", "").lower().split()
    if "num" in classes and (element.tail or "").startswith(("/", "⁄")):
        return "^"
    named = [declarations(element).get("vertical-align", ""), *classes]
    return next((_MARK_OF_NAME[name] for name in named if name in _MARK_OF_NAME), None)


def _is_note_link(link: HtmlElement) -> bool:
    if link.get("role") == "doc-noteref":
        return True
    if not _NOTE_MARK.fullmatch(text := shown_text(link)):
        return False
    if text[0] == "[" or link.getparent().tag == "sup" or link.find(".//sup") is not None:
        return True
    # In "see note 3" the number is a word of the sentence.
    is_attached = bool(text_before(link)[-1:].strip())
    return is_attached and bool(link.get("href", "").startswith("#") or _NOTE_NAME.search(names(link)))


def _is_note(element: HtmlElement, text: str, before: str, after: str) -> bool:
    is_linked = element.find(".//a") is not None
    # Once its links are gone, a group of marks leaves its commas and brackets.
    if text[0] + text[-1] == "[]" or (len(element) and not text.strip("[](),–- ")):
        return True
    if not _NOTE_MARK.fullmatch(text):
        return False
    follows_clause = (
        before.endswith((*'.,;:!?”"。，',)) and not _WORD_ENDING.fullmatch(text) and not after[:1].isalnum()
    )
    return is_linked or follows_clause or bool(_NOTE_NAME.search(names(element)))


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
        in_text = next(time.iterancestors("p", "td", "th", "dt", "dd", "blockquote", "h2", "h3", "h4"), None)
        if in_text is not None or _LETTER.search(text_before(time) + text_after(time)):
            make_plain(time, "span")
    for element in [part for block in tree.iter("p") for part in block.iter("span", "button", "label")]:
        if element.tag == "span" and not element.attrib:
            continue
        text = shown_text(element)
        if len(text) > MAX_PHRASE_CHARS or not _LETTER.search(text) or _NOT_A_WORD.search(names(element)):
            continue
        before, after = text_before(element).rstrip(), text_after(element)
        continues_sentence = before and before[-1] not in ".!?。" and after.strip()
        if continues_sentence or (not before and after.lstrip()[:1].islower()):
            make_plain(element, "span")
