"""Near-duplicate texts and images, found by banding, so that the time is linear in their number.

A result is a group number for each post, counted from 0 in order of appearance. Groups are transitive, and which
posts share one does not depend on the posts' order.
"""

import re
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations, groupby, pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from xpose_ray.text.terms import terms

MIN_JACCARD = 0.8
# "Wow" under two pictures is not one text told twice.
MIN_TERMS = 3
MAX_DIFFERENT_BITS = 6
MIN_COPIED_SHARE = 0.9
# These miss a pair at MIN_JACCARD once in 4,500 times.
BANDS, HASHES_PER_BAND = 16, 4
# How many of a bucket's next items each is compared with, which keeps a crowded bucket linear.
TEXT_NEIGHBOURS, IMAGE_NEIGHBOURS = 8, 64
# So few texts, such as one post's quotes, are compared with each other sooner than they are hashed.
FEW_TEXTS = 100

_NOT_CONTENT = re.compile(r"\bRT\s+@\w+:?|\b(?:https?://|www\.|pic\.twitter\.com/)[!-~]*", re.IGNORECASE | re.ASCII)


def duplicate_groups(texts: Sequence[str], image_hashes: Sequence[Sequence[str | None]]) -> np.ndarray:
    """Joins the posts that have near-duplicate texts or near-duplicate images."""
    return joined(text_groups(texts), image_groups(image_hashes))


def text_groups(texts: Sequence[str]) -> np.ndarray:
    """Joins texts that share MIN_JACCARD of their distinct terms, apart from links, `RT @name:` and case."""
    term_sets = {text: " ".join(sorted(set(content_terms(text)))) for text in set(texts)}
    distinct = sorted({found for found in term_sets.values() if found.count(" ") + 1 >= MIN_TERMS})
    group_of = dict(zip(distinct, _alike_term_sets(distinct).tolist(), strict=True)) if distinct else {}
    return groups_sharing([[group_of.get(term_sets[text])] for text in texts])


def image_groups(image_hashes: Sequence[Sequence[str | None]]) -> np.ndarray:
    """Joins posts that have images whose 64-bit perceptual hashes, in hex, differ in MAX_DIFFERENT_BITS or fewer."""
    distinct = sorted({looks for hashes in image_hashes for looks in hashes if looks})
    bits = np.array([int(looks, 16) for looks in distinct], np.uint64)
    # Hashes that are alike have at least this many of their eight bytes in common.
    masks = (sum(0xFF << 8 * byte for byte in kept) for kept in combinations(range(8), 8 - MAX_DIFFERENT_BITS))
    groups = _join_within_buckets(
        len(bits),
        (bits & np.uint64(mask) for mask in masks),
        lambda left, right: np.bitwise_count(bits[left] ^ bits[right]) <= MAX_DIFFERENT_BITS,
        IMAGE_NEIGHBOURS,
    )
    group_of: dict[str | None, int] = dict(zip(distinct, groups.tolist(), strict=True))
    return groups_sharing([[group_of.get(looks) for looks in hashes] for hashes in image_hashes])


def groups_sharing(keys: Sequence[Iterable[Hashable]]) -> np.ndarray:
    """Joins the posts that have a key in common. None is no key."""
    first: dict[Hashable, int] = {}
    links = [(post, first.setdefault(key, post)) for post, own in enumerate(keys) for key in own if key is not None]
    left, right = np.array(links, np.int64).reshape(-1, 2).T
    return _components(len(keys), left, right)


def joined(*groupings: np.ndarray) -> np.ndarray:
    """Joins the posts that are together in any of the groupings."""
    return groups_sharing([enumerate(own) for own in zip(*(groups.tolist() for groups in groupings), strict=True)])


def is_copy(post_text: str, excerpt: str) -> bool:
    """Whether nearly all of the excerpt is one unbroken run of the post's words. A "not" put in breaks the run."""
    pairs, of_post = list(pairwise(content_terms(excerpt))), _term_pairs(post_text)
    longest = max((len(list(run)) for copied, run in groupby(pairs, of_post.__contains__) if copied), default=0)
    return longest > 0 and longest >= MIN_COPIED_SHARE * len(pairs)


def content_terms(text: str) -> list[str]:
    return terms(_NOT_CONTENT.sub(" ", text))


@lru_cache(maxsize=4096)
def _term_pairs(post_text: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(content_terms(post_text)))


def _alike_term_sets(term_sets: Sequence[str]) -> np.ndarray:
    """MinHash proposes the pairs, and their exact Jaccard similarity decides."""
    sizes = np.array([found.count(" ") + 1 for found in term_sets])
    starts = np.concatenate([[0], sizes.cumsum()])
    codes = np.fromiter((zlib.crc32(term) for found in term_sets for term in found.encode().split(b" ")), np.uint32)
    vocabulary, columns = np.unique(codes, return_inverse=True)
    has_term = sparse.csr_array((np.ones(len(columns), np.int32), columns, starts))
    has_term.sort_indices()

    def buckets() -> Iterator[np.ndarray]:
        for band in range(BANDS):
            bucket = np.zeros(len(term_sets), np.uint64)
            for seed in range(band * HASHES_PER_BAND, (band + 1) * HASHES_PER_BAND):
                hashes = _scrambled(vocabulary.astype(np.uint64) | np.uint64(seed << 32))
                bucket = _scrambled(bucket ^ np.minimum.reduceat(hashes[columns], starts[:-1]))
            yield bucket

    def alike(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        shared = has_term[left].multiply(has_term[right]).sum(axis=1)
        return np.asarray(shared / (sizes[left] + sizes[right] - shared) >= MIN_JACCARD)

    if len(term_sets) <= FEW_TEXTS:
        pairs = np.stack(np.triu_indices(len(term_sets), 1))
        return _components(len(term_sets), *pairs[:, alike(*pairs)])
    return _join_within_buckets(len(term_sets), buckets(), alike, TEXT_NEIGHBOURS)


def _scrambled(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def _join_within_buckets(
    count: int, bands: Iterable[np.ndarray], alike: Callable[[np.ndarray, np.ndarray], np.ndarray], neighbours: int
) -> np.ndarray:
    """Each band gives every item a bucket. Only items that share one, and are not yet joined, are compared."""
    groups = np.arange(count)
    for buckets in bands:
        order = np.argsort(buckets, kind="stable")
        ordered, links = buckets[order], []
        for step in range(1, neighbours + 1):
            if not len(places := np.flatnonzero(ordered[:-step] == ordered[step:])):
                break
            pairs = order[np.stack([places, places + step])]
            pairs = pairs[:, groups[pairs[0]] != groups[pairs[1]]]
            if pairs.size:
                links.append(groups[pairs[:, alike(*pairs)]])
        if links:
            groups = _components(count, *np.concatenate(links, axis=1))[groups]
    return groups


def _components(count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
