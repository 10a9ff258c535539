"""`import fact-check-set`: a set of posts labelled by published fact-checks, as in MR2, section 3.2.

Its steps are in an order that finds every fault in the files before anything is asked or stored.
"""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from PIL import Image

from xpose_ray.common.images import FORMATS
from xpose_ray.common.plain_text import counted
from xpose_ray.config import Config
from xpose_ray.config.imports import FactCheckSetSettings, ImportSettings
from xpose_ray.errors import InputError, ItemError, SetupError
from xpose_ray.sources.corpora.mr2 import CLASSES
from xpose_ray.sources.fact_check_set.events import SHARES, cluster_events, split_events
from xpose_ray.sources.fact_check_set.labelling import Candidate, Labeller, Ratings, read_candidates
from xpose_ray.sources.fact_check_set.listing import list_fact_checks
from xpose_ray.sources.files import File
from xpose_ray.sources.image_store import Images, ImageStore, stored_name
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import UNDATED, Post, add_posts
from xpose_ray.sources.posts import is_edit
from xpose_ray.text.duplicates import groups_sharing, image_groups, joined, text_groups
from xpose_ray.workspace.keys import digest

ORIGIN = "fact-checks"
# Not `posts`: one that was left out for a while goes back to the split that it had.
_EARLIER_SPLITS = f"""
    SELECT post_id, arg_max(split, commit_id) AS split FROM stored_posts
    WHERE imported_from = '{ORIGIN}' GROUP BY ALL"""
Hashes = list[str | None]


def import_fact_check_set(importer: Importer, sources: Sequence[File], config: Config) -> None:
    """With no source it only lists fact-checks, among which the user then looks for posts."""
    settings, notes = config.imports, importer.report.notes
    ratings = Ratings(settings)
    candidates = read_candidates(sources, settings, importer)
    has_labels = any(candidate.post.label for candidate in candidates)
    candidates, gone = _beside_stored_posts(importer, candidates, settings) if sources else ([], [])
    list_fact_checks(importer, config)
    fact_checks = importer.workspace.current("fact_checks", ["fact_check_url", "claim", "rating"]).to_pylist()
    asked = settings.fact_check_set.publishers or settings.fact_check_set.queries
    if not (fact_checks or asked or has_labels):
        raise SetupError(
            "The workspace has no fact-checks. List some with --set imports.fact_check_set.publishers=SITE,... or "
            "--set imports.fact_check_set.queries=WORDS,..."
        )
    notes.append(f"The workspace has {counted(len(fact_checks), 'fact-check')} (`xpose export fact_checks FILE`).")
    if not sources:
        notes += ratings.unknown_note((row["rating"] for row in fact_checks), "those")
        return

    labeller = Labeller(fact_checks, ratings)
    notes += ratings.unknown_note((r for each in candidates for r in labeller.ratings_of(each)), "your posts")
    importer.add_classes(CLASSES, settings.misleading)
    posts = _kept_posts(importer, candidates, labeller, settings.fact_check_set)
    posts = _with_splits(importer, _with_events(posts, settings.fact_check_set))
    stores = {candidate.post.post_id: candidate.images for candidate in candidates}
    for store in dict.fromkeys(stores.values()):
        add_posts(importer, [post for post in posts if stores[post.post_id] is store], store.folder, ORIGIN, store)
    for post_id in gone:
        importer.leave_out(post_id, "no_longer_in_file")


def _beside_stored_posts(
    importer: Importer, candidates: Sequence[Candidate], settings: ImportSettings
) -> tuple[list[Candidate], list[str]]:
    """The candidates that may be stored, and the ids of the set's posts that are to be withdrawn."""
    stored = importer.workspace.current("posts", ["post_id", "text", "imported_from"]).to_pylist()
    in_set = {row["post_id"]: row["text"] for row in stored if row["imported_from"] == ORIGIN}
    texts = {candidate.post.post_id: candidate.post.text or "" for candidate in candidates}
    gone = sorted(in_set.keys() - texts.keys())
    if gone and not settings.withdraw_missing:
        raise InputError(
            f"These files lack {counted(len(gone), 'post')} of the workspace's set, such as {gone[0]}. Duplicates and "
            "events are found over the whole set, so name all of its files, or remove those posts with "
            "--set imports.withdraw_missing=true."
        )
    if settings.replace:
        return list(candidates), gone
    if others := [post_id for post_id, text in texts.items() if not is_edit(in_set.get(post_id, text), text)]:
        raise InputError(
            f"The id {others[0]} already belongs to a different post of the set. Give the posts distinct ids, or pass "
            "--set imports.replace=true to replace it."
        )
    taken = texts.keys() & {row["post_id"] for row in stored} - in_set.keys()
    if taken:
        importer.report.problems["kept_from_another_import"] += sorted(taken)
    return [candidate for candidate in candidates if candidate.post.post_id not in taken], gone


def _kept_posts(
    importer: Importer, candidates: Sequence[Candidate], labeller: Labeller, settings: FactCheckSetSettings
) -> list[Post]:
    """Earliest first. Each of the others is left out with its reason."""
    labelled: dict[ImageStore, list[Post]] = {candidate.images: [] for candidate in candidates}
    for candidate in candidates:
        try:
            labelled[candidate.images].append(labeller.labelled(candidate))
        except ItemError as error:
            importer.leave_out(candidate.post.post_id, error.reason)
    fit: list[tuple[Post, Hashes]] = []
    for store, posts in labelled.items():
        for post, found in zip(posts, store.of_posts(posts), strict=True):
            try:
                fit.append(_with_fit_images(importer, post, found, store, settings))
            except ItemError as error:
                importer.leave_out(post.post_id, error.reason, error.detail)
    fit.sort(key=lambda pair: (pair[0].posted_at or UNDATED, pair[0].post_id))
    copies = _later_copies({post.post_id: hashes for post, hashes in fit})
    for post_id, original in copies.items():
        importer.leave_out(post_id, "duplicate_image", f"{original} has it")
    return [post for post, _ in fit if post.post_id not in copies]


def _with_events(posts: Sequence[Post], settings: FactCheckSetSettings) -> list[Post]:
    """Clusters are joined where they share a fact-check, a near-duplicate text or a group that the user gave."""
    texts = [post.text or "" for post in posts]
    known = groups_sharing(
        [[post.group_id, *(("url", found["fact_check_url"]) for found in post.extra["fact_checks"])] for post in posts]
    )
    events = joined(cluster_events(texts, settings.min_event_similarity), text_groups(texts), known)
    names: dict[int, str] = {}
    return [
        replace(post, group_id=names.setdefault(event, f"event-{digest(post.post_id)[:12]}"))
        for post, event in zip(posts, events.tolist(), strict=True)
    ]


def _with_splits(importer: Importer, posts: Sequence[Post]) -> list[Post]:
    earlier = {row["post_id"]: row["split"] for row in importer.workspace.query(_EARLIER_SPLITS).to_pylist()}
    splits = split_events(posts, earlier)
    placed = [replace(post, split=splits[post.group_id]) for post in posts]
    for post in placed:
        if earlier.get(post.post_id, post.split) != post.split:
            importer.report.problems["split_changed"].append(f"{post.post_id}: {earlier[post.post_id]} to {post.split}")
    sizes, largest = Counter(post.split for post in placed), Counter(post.group_id for post in placed).most_common(1)
    importer.report.notes.append(
        f"The set has {counted(len(placed), 'post')} in {counted(len(splits), 'event')}, "
        f"the largest of {sum(n for _, n in largest):,}: "
        f"{', '.join(f'{sizes[split]:,} {split}' for split in SHARES)}."
    )
    return placed


def _with_fit_images(
    importer: Importer, post: Post, images: Images, store: ImageStore, settings: FactCheckSetSettings
) -> tuple[Post, Hashes]:
    """The post less its unfit images, and the others' hashes. Raises ItemError if none is left."""
    hashes, faults = {}, []
    for source in post.image_sources:
        blob = images.get(stored_name(source)) or ItemError("image_is_a_clip", stored_name(source))
        if isinstance(blob, ItemError):
            faults.append(blob)
        elif fault := _size_fault(stored_name(source), importer.workspace.read_blob(blob), settings):
            faults.append(fault)
        else:
            hashes[source] = store.hashes[blob]
    if not hashes:
        raise faults[0] if faults else ItemError("text_only")
    for fault in faults:
        importer.report.problems["image_left_out_of_post"].append(f"{post.post_id}: {fault}")
    return replace(post, image_sources=list(hashes)), list(hashes.values())


def _later_copies(hashes: Mapping[str, Sequence[str | None]]) -> dict[str, str]:
    """By id, each post that has a near-duplicate of an earlier one's image, with the first that had it."""
    first: dict[int, str] = {}
    groups = image_groups(list(hashes.values())).tolist()
    originals = {post_id: first.setdefault(group, post_id) for post_id, group in zip(hashes, groups, strict=True)}
    return {post_id: original for post_id, original in originals.items() if original != post_id}


def _size_fault(source: str, data: bytes, settings: FactCheckSetSettings) -> ItemError | None:
    size = Image.open(io.BytesIO(data), formats=FORMATS).size
    detail = f"{source} ({size[0]}x{size[1]} pixels)"
    if min(size) < settings.min_image_side_px:
        return ItemError("image_too_small", detail)
    return ItemError("image_too_long", detail) if max(size) > settings.max_image_aspect_ratio * min(size) else None
