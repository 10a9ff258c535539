"""Marks the posts that a change to the library bears on. With no model, it goes by words, hashes and addresses."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow.compute as pc

from xpose_ray.common.images import MAX_HASH_BITS
from xpose_ray.library.collections import IMPORTED, read_pages
from xpose_ray.text.key_terms import key_terms, word_stems
from xpose_ray.text.posts import sentences_of
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.newest import RATING_SITE, address_of
from xpose_ray.workspace.units import Row

# A text bears on a post's sentence if they share this much of the shorter one's key terms, and at least two.
MIN_SHARED_TERMS = 0.4
# More new items than this take long to read, and bear on nearly every post.
MOST_ITEMS_READ = 5000
POSTS_AT_ONCE = 2048
EVIDENCE, VERDICT = "evidence", "verdict"

_NEW_PAGES = """
    SELECT page_id, url, image_hashes FROM stored_pages WHERE imported_from IS NOT NULL AND run_id >= (FROM since)"""
# Searches bring the same fact-check again and again.
_NEW_FACT_CHECKS = """
    SELECT fact_check_url AS url, claim, title FROM fact_checks AS new WHERE run_id >= (FROM since) AND (key IS NULL
        OR NOT EXISTS (FROM stored_fact_checks WHERE run_id < (FROM since)
            AND (fact_check_url, claim, rating) = (new.fact_check_url, new.claim, new.rating)))"""
_LINKED = f"""
    WITH changed AS (SELECT {address_of("url")} AS address FROM urls)
    SELECT post_id FROM excerpts JOIN pages USING (page_id) WHERE {address_of("url")} IN (FROM changed)
    UNION SELECT post_id FROM hits
        WHERE (regions IS NOT NULL OR page_id IS NULL) AND {address_of("url")} IN (FROM changed)
    UNION SELECT post_id FROM fact_check_matches WHERE {address_of("fact_check_url")} IN (FROM changed)
        OR (is_self_declared AND {RATING_SITE} IN (SELECT split_part(address, '/', 1) FROM changed))
    UNION SELECT post_id FROM recorded_hits WHERE run_id >= (FROM since)"""
_WITH_A_MODELS_VERDICT = "SELECT post_id FROM latest_verdicts WHERE model NOT IN ('finding', 'none')"
# A sentence can run on from one frame of a clip to the next.
_BUILT = f"""
    SELECT post_id, concat_ws(chr(10), text, in_images) AS said, image_hashes FROM posts SEMI JOIN plans USING (post_id)
    LEFT JOIN (SELECT post_id, string_agg(read.text, chr(10) ORDER BY list_position(images, image)) AS in_images
        FROM image_texts AS read JOIN posts USING (post_id) GROUP BY ALL) USING (post_id)
    ANTI JOIN (FROM outdated_posts WHERE needs = '{EVIDENCE}') USING (post_id) WHERE evidence_imported IS NOT true"""


def outdated_posts(workspace: Workspace, lacking: Collection[str] = (EVIDENCE, VERDICT)) -> list[str]:
    # Only the log is read unless there are some, since every check asks.
    query = (
        "SELECT post_id FROM stored_outdated_posts GROUP BY ALL HAVING last(needs ORDER BY commit_id) IN (FROM lacking)"
    )
    if not (marked := workspace.query(query, lacking=string_table(needs=lacking))["post_id"].to_pylist()):
        return []
    return sorted(workspace.current("posts", ["post_id"], about={"post_id": marked})["post_id"].to_pylist())


def mark(workspace: Workspace, run_id: str, post_ids: Iterable[str], needs: str | None) -> None:
    workspace.append(run_id, "outdated_posts", [{"post_id": post_id, "needs": needs} for post_id in sorted(post_ids)])


def mark_built(workspace: Workspace, run_id: str, only: Collection[str] | None = None) -> None:
    """For the posts that a build has just finished. A verdict that follows the finding is then up to date too."""
    if marked := {post_id for post_id in outdated_posts(workspace, [EVIDENCE]) if only is None or post_id in only}:
        view = workspace.around(marked)
        finished = marked.difference(view.query("FROM unfinished_posts")["post_id"].to_pylist())
        assessed = set(view.query(_WITH_A_MODELS_VERDICT)["post_id"].to_pylist())
        mark(workspace, run_id, finished & assessed, VERDICT)
        mark(workspace, run_id, finished - assessed, None)


def mark_assessed(workspace: Workspace, run_id: str, post_ids: Collection[str]) -> None:
    mark(workspace, run_id, set(outdated_posts(workspace, [VERDICT])).intersection(post_ids), None)


@contextmanager
def following_the_library(workspace: Workspace, run_id: str) -> Iterator[None]:
    """For work that adds to the library. If it is killed, the next such work marks the posts for both."""
    since = workspace.manifest.library_changed_since or run_id
    workspace.update_manifest(library_changed_since=since)
    yield
    if workspace.manifest.plan_digests:
        mark(workspace, run_id, _posts_concerned(workspace, since), EVIDENCE)
    workspace.update_manifest(library_changed_since=None)


def _posts_concerned(workspace: Workspace, since: str) -> list[str]:
    run = string_table(run_id=[since])
    pages = workspace.query(_NEW_PAGES, about=IMPORTED, since=run).to_pylist()
    fact_checks = workspace.query(_NEW_FACT_CHECKS, about=IMPORTED, since=run).to_pylist()
    has_ties = workspace.count_stored("recorded_hits", pc.field("run_id") >= since)
    if not (pages or fact_checks or has_ties):
        return []
    urls = string_table(url=[item["url"] for item in (*pages, *fact_checks)])
    linked = set(workspace.query(_LINKED, urls=urls, since=run)["post_id"].to_pylist())
    changes = _Changes(workspace, pages, fact_checks) if len(pages) + len(fact_checks) <= MOST_ITEMS_READ else None
    posts = (post for batch in workspace.stream(_BUILT, POSTS_AT_ONCE) for post in batch.to_pylist())
    return [p["post_id"] for p in posts if not changes or p["post_id"] in linked or changes.bear_on(p)]


class _Changes:
    def __init__(self, workspace: Workspace, pages: Sequence[Row], fact_checks: Sequence[Row]) -> None:
        texts = [page.words for page in read_pages(workspace, [page["page_id"] for page in pages])]
        texts += [each[name] for each in fact_checks for name in ("claim", "title") if each[name]]
        terms, holders = [set(word_stems(text)) for text in texts], defaultdict(list)
        for number, own in enumerate(terms):
            for term in own:
                holders[term].append(number)
        self._holders = {term: np.array(numbers) for term, numbers in holders.items()}
        self._sizes = np.array([len(own) for own in terms])
        self._hashes = np.array([int(h, 16) for page in pages for h in page["image_hashes"] or () if h], np.uint64)

    def bear_on(self, post: Row) -> bool:
        photos = (np.uint64(int(looks, 16)) for looks in post["image_hashes"] or () if looks)
        has_photo = any((np.bitwise_count(self._hashes ^ photo) <= MAX_HASH_BITS).any() for photo in photos)
        return has_photo or any(self._share(key_terms(sentence)) for sentence in sentences_of(post["said"]))

    def _share(self, terms: frozenset[str]) -> bool:
        if len(holders := [self._holders[term] for term in terms if term in self._holders]) < 2:
            return False
        shared = np.bincount(np.concatenate(holders), minlength=len(self._sizes))
        return bool((shared >= np.maximum(2, MIN_SHARED_TERMS * np.minimum(len(terms), self._sizes))).any())
