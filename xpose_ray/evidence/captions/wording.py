"""Keeps of a picture's descriptions what says something: no credits, file names or repeats."""

from collections.abc import Iterable

import regex

from xpose_ray.evidence.captions.descriptions import Description

MAX_LINE_CHARS = 1000
MAX_LINES = 5
MIN_LETTERS = 4

_AGENCY = r"(?:Getty(?: Images)?|Reuters|REUTERS|AFP|AP(?: Photo)?|EPA|PTI|ANI|dpa|Shutterstock|iStock|Alamy|Unsplash)"
_CREDIT_LABEL = (
    r"(?:©|\b(?i:(?:(?:file )?(?:photo(?:graph)?|image|picture|pic|foto)s?(?: credits?| source)?|credits?|source"
    r"|copyright|cr[ée]dito?s?|quelle|bild|фото|источник)\s?:|(?:photo(?:graph)?|image|picture) (?:by|courtesy)\b)"
    r"|(?:图片来源|来源|摄影|供图|[图圖])[:：／])"
)
# A credit runs to the end of its line, so a long text after such a label is the caption itself.
_CREDIT = regex.compile(
    rf"[(\[（|]?\s?{_CREDIT_LABEL}.{{0,60}}$|[(\[][^()\[\]]{{0,60}}\b{_AGENCY}\b[^()\[\]]{{0,60}}[)\]]\.?$"
    rf"|(?:^|(?<=[.!?] ))(?:[^./]{{1,40}}(?:/ ?| via )){{0,2}}{_AGENCY}(?: ?/[^./]{{1,40}}){{0,2}}$"
)
_FILE_NAME = regex.compile(
    r"(?i).*\.(?:jpe?g|png|webp|gif|avif)|https?://\S+|(?=.*[\d_]|.*-.*-)[\w.-]+|(?:img|dsc|screen ?shot)[\s\d_.:-].*",
    regex.ASCII,
)
_PLACEHOLDER = regex.compile(
    r"(?i)(?:(?:an?|the|featured|article|file|representational|representative|stock|story|main|no) )*"
    r"(?:image|photo|picture|thumbnail|logo|placeholder|caption|undefined|null|none|alt|图片|资料图片?)(?: \d+)?\.?"
)


def useful_texts(descriptions: Iterable[Description]) -> list[str]:
    texts = (_CREDIT.sub("", each.text[:MAX_LINE_CHARS]).strip() for each in descriptions if not each.marked_as_credit)
    return [
        text
        for text in texts
        if sum(map(str.isalpha, text)) >= MIN_LETTERS
        and not (_FILE_NAME.fullmatch(text) or _PLACEHOLDER.fullmatch(text))
    ]


def caption_lines(title: str | None, descriptions: Iterable[Description]) -> list[str]:
    """The title and the useful texts, but for any whose words stand in another."""
    by_words: dict[str, str] = {}
    for text in [" ".join((title or "").split())[:MAX_LINE_CHARS], *useful_texts(descriptions)]:
        by_words.setdefault(regex.sub(r"\W+", "", text.casefold()), text)
    lines = [text for words, text in by_words.items() if words and sum(words in other for other in by_words) == 1]
    return lines[:MAX_LINES]
