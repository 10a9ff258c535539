"""`import community-notes`: posts labelled by X's Community Notes, as in X-POSE, section 3.

Its steps are in an order that finds every fault in the files before anything is paid for.
"""

from collections.abc import Sequence

from xpose_ray.config import Config
from xpose_ray.config.imports import ImportSettings
from xpose_ray.engine.spending import Budget
from xpose_ray.errors import InputError
from xpose_ray.sources.community_notes.labels import CLASSES, Labelled, count_votes, label_posts, read_notes
from xpose_ray.sources.community_notes.publishing import ORIGIN, publish
from xpose_ray.sources.community_notes.shards import find_shards
from xpose_ray.sources.community_notes.x_api import XApi, buy, estimate
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer, ImportReport
from xpose_ray.sources.post_rows import Post
from xpose_ray.sources.posts import PostTable

_NEVER_TO_BUY = "SELECT post_id FROM x_posts UNION SELECT post_id FROM stored_posts WHERE text IS NOT NULL"
_FROM_ELSEWHERE = f"SELECT post_id FROM posts WHERE imported_from IS DISTINCT FROM '{ORIGIN}'"


def import_community_notes(importer: Importer, sources: Sequence[File], config: Config) -> None:
    settings, report = config.imports, importer.report
    api = None
    if settings.notes.x_api and not settings.dry_run:
        api = XApi(settings.notes, Budget(importer.workspace, importer.run_id, config.spending))
    file = File.existing(settings.notes.posts_file) if settings.notes.posts_file else None
    given = _read_given(file, settings, report) if file else {}
    posts, disputed = _read_labels(sources, settings, report)
    if file:
        matched = sum(post.post_id in given for post in posts)
        report.notes.append(f"{file.name} has {matched:,} of the {len(posts):,} labelled posts.")

    if not settings.replace:
        taken = _post_ids(importer, _FROM_ELSEWHERE)
        for post_id in filter(taken.__contains__, [*(post.post_id for post in posts), *disputed]):
            report.problems["kept_from_another_import"].append(post_id)
        posts = [post for post in posts if post.post_id not in taken]
        disputed = [post_id for post_id in disputed if post_id not in taken]

    had = _post_ids(importer, _NEVER_TO_BUY) | given.keys()
    lacking = [post for post in posts if post.post_id not in had]
    if settings.dry_run:
        if disputed:
            report.problems["notes_disagree"] += disputed
        estimate(importer, len(lacking), config)
        return
    importer.add_classes(CLASSES, settings.misleading)
    if api:
        buy(importer, api, lacking, config)
    for post_id in disputed:
        importer.leave_out(post_id, "notes_disagree")
    publish(importer, posts, given, (file or sources[0]).parent, settings.notes)


def _read_labels(
    sources: Sequence[File], settings: ImportSettings, report: ImportReport
) -> tuple[list[Labelled], list[str]]:
    note_shards, rating_shards = find_shards(sources, settings.encoding, report)
    votes_decide = settings.notes.disagreements == "most_helpful"
    if votes_decide and not rating_shards:
        raise InputError("imports.notes.disagreements=most_helpful needs the ratings. Give them along with the notes.")
    notes = read_notes(note_shards, settings.notes.image_words, report)
    votes = None
    if not rating_shards:
        report.notes.append("No ratings were given, so new posts have no helpfulness.")
    elif votes_decide or not settings.dry_run:  # An estimate need not wait for 40 GB.
        votes = count_votes(rating_shards, (note.note_id for note in notes), report)
    return label_posts(notes, votes, settings.notes)


def _read_given(file: File, settings: ImportSettings, report: ImportReport) -> dict[str, Post]:
    posts = {post.source_id: post for post in PostTable.open(file, settings).posts(report.problems) if post.source_id}
    if not posts:
        raise InputError(f"{file.name} has no post ids to match with the notes. Pass --set imports.columns.id=NAME.")
    return posts


def _post_ids(importer: Importer, sql: str) -> set[str]:
    return set(importer.workspace.query(sql)["post_id"].to_pylist())
