"""Quotes as they are cited away from their page, where nothing else shows what was left out."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import regex

from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import Workspace

OMISSION = " … "
_ENDS_IN_PUNCTUATION = regex.compile(r"\p{P}\Z")
SUMMARY_LABEL = "[A model's summary, not a quote] "
_NOT_AS_ON_THE_PAGE = """
    SELECT DISTINCT page_id, kind, text, spans FROM excerpts SEMI JOIN citing USING (post_id)
    WHERE len(spans) > 1 OR kind = 'summary'"""


class Citations:
    def __init__(self, workspace: Workspace, post_ids: Collection[str]) -> None:
        quotes = workspace.query(_NOT_AS_ON_THE_PAGE, citing=string_table(post_id=list(post_ids))).to_pylist()
        self._cited = {
            (quote["page_id"], quote["text"]): (
                SUMMARY_LABEL + quote["text"] if quote["kind"] == "summary" else cited(quote["text"], quote["spans"])
            )
            for quote in quotes
        }

    def added_to(self, excerpt: Row) -> Row:
        return excerpt | {"cited": self._cited.get((excerpt["page_id"], excerpt["text"]), excerpt["text"])}


def cited(quote: str, spans: Sequence[Row]) -> str:
    """Marks where the page does not read on: before a sentence from further down, and after a heading."""
    parts, start = [], 0
    for span, following in pairwise(spans):
        end = start + span["end"] - span["start"]
        reads_on = following["start"] - span["end"] in (0, 1) and _ENDS_IN_PUNCTUATION.search(quote[start:end])
        parts += [quote[start:end], " " if reads_on else OMISSION]
        start = end + 1
    return "".join([*parts, quote[start:]])
