"""Whether some sentences of a page bear on a post, on a scale that is the same for every page."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import regex

from xpose_ray.evidence.stances.roles import Embed
from xpose_ray.text.key_terms import key_terms, names, share
from xpose_ray.text.languages import detect_language
from xpose_ray.text.sentences import Span, sentence_spans
from xpose_ray.text.terms import terms

_QUOTE_WEIGHT = 0.25
# A page in another language cannot share the post's words, so it is credited with this share of them.
_FOREIGN_SHARE = 0.4
# A statement of fewer terms would match too many pages by itself.
_MIN_STATEMENT_TERMS = 4
# A page that has most of a post's several names is rarely about something else.
_NAMES_BONUS, _MIN_NAMES, _MOST_NAMES = 0.15, 2, 0.75

# About what a sentence encoder reads at once, in English and in Chinese.
PASSAGE_TERMS = 60
MAX_PASSAGES = 16
_MAX_PIECE_CHARS = 600

# The rest of a sentence if it is short, or else as much as fits up to a mark, up to a space, or at all.
_PIECE = regex.compile(
    "|".join(rf".{{1,{_MAX_PIECE_CHARS}}}{end}" for end in (r"\Z", r"(?<=[.!?;,:]\s|[。；，])", r"(?<=\s)", "")),
    regex.DOTALL,
)


class Relevance:
    """One post against one page. The page may be about only one of the post's statements, so the best counts."""

    def __init__(self, statements: Sequence[str], query: str, page: Sequence[str]) -> None:
        long = [each for each in statements if len(key_terms(each)) >= _MIN_STATEMENT_TERMS]
        self._parts = list(dict.fromkeys([*passages(query), *chain(*map(passages, long[:MAX_PASSAGES]))]))
        self._page = page
        self._on_page = frozenset().union(*map(key_terms, page))
        languages = {detect_language(query), detect_language(max(page, key=len))}
        self._is_foreign = len(languages - {None}) == 2
        named = key_terms(" ".join(word for each in statements for word in names(each)))
        self._bonus = _NAMES_BONUS * (len(named) >= _MIN_NAMES and share(named, self._on_page) >= _MOST_NAMES)
        is_named = named & self._on_page or self._is_foreign
        self.names_another = bool(named) and not is_named and not _opens_with_a_name_of(statements, page)
        """Whether the post has names and the page has none of them, so that it is about someone or somewhere else."""

    def word_share(self, indices: Sequence[int]) -> float:
        """The share of the post's key terms that these sentences hold. It needs no model."""
        return float(self._shares(self._held(indices)).max())

    def score(self, indices: Sequence[int], embed: Embed) -> float:
        """Their cosine with the post, plus the share of its key terms on the page, plus a little for their own."""
        words = self._shares(self._on_page) + _QUOTE_WEIGHT * self._shares(self._held(indices))
        together = embed([self._page[index] for index in indices]).sum(0)
        cosines = embed(self._parts) @ together / np.linalg.norm(together).clip(min=1e-9)
        return float((cosines + words).max()) + self._bonus

    def _held(self, indices: Sequence[int]) -> frozenset[str]:
        return frozenset().union(*(key_terms(self._page[index]) for index in indices))

    def _shares(self, held: frozenset[str]) -> np.ndarray:
        shares = np.array([share(key_terms(part), held) for part in self._parts])
        return shares.clip(min=_FOREIGN_SHARE * self._is_foreign)


def _opens_with_a_name_of(statements: Sequence[str], page: Sequence[str]) -> bool:
    """Only the page can tell whether a first word has its capital for being a name."""
    first_words = {each.partition(" ")[0] for each in statements}
    return any(word in sentence and word in names(sentence) for word in first_words for sentence in page)


def passages(query: str) -> list[str]:
    """Cuts a long query between sentences, into parts that an encoder reads whole. A page may be about only one."""
    starts = [0]
    size = 0
    for start, end in _pieces(query):
        count = len(terms(query[start:end]))
        if size >= PASSAGE_TERMS / 4 and size + count > PASSAGE_TERMS:
            starts.append(start)
            size = 0
        size += count
    # A few words alone, such as "Please share", would resemble too many pages.
    if len(starts) > 1 and size < PASSAGE_TERMS / 4:
        starts.pop()
    return [query[start:end] for start, end in zip(starts, [*starts[1:], len(query)], strict=True)][:MAX_PASSAGES]


def _pieces(query: str) -> Iterator[Span]:
    """A query is never quoted, so a sentence that is too long for the encoder can be cut."""
    for start, end in sentence_spans(query):
        yield from (piece.span() for piece in _PIECE.finditer(query, start, end))
