"""`import replies`: a table of replies and reposts to posts that the workspace has."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from xpose_ray.config import Config
from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError
from xpose_ray.sources import exported
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.limits import require_short
from xpose_ray.sources.post_rows import extra_json
from xpose_ray.sources.reply_trees import REPLIES_SHOWN, Cycle, Reply, add_tree, tree_rows
from xpose_ray.sources.tabular.cells import Record, TimeColumn, as_text
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import Table, read_table
from xpose_ray.workspace.current import string_table

USER_COLUMNS = ("user_id", "author_id", "uid", "user", "author", "username")
COLUMNS = Columns(
    {
        "post_id": ("post_id", "conversation_id", "thread_id", "root_id"),
        "reply_id": ("reply_id", "comment_id", "id_str", "id", "tweet_id"),
        "parent_id": ("parent_id", "parent", "in_reply_to_status_id", "in_reply_to_id", "in_reply_to", "reply_to"),
        "user_id": USER_COLUMNS,
        "text": ("text", "reply_text", "full_text", "content", "body", "comment", "message"),
        "posted_at": ("posted_at", "created_at", "timestamp", "datetime", "date", "time"),
    },
    required=("post_id", "reply_id"),
)
_STORED = """
    SELECT post_id, reply_id, coalesce(parent_id, missing_parent_id) AS parent_id, text, user_id, posted_at, extra,
        imported_from
    FROM replies WHERE post_id IN (FROM named) OR post_id IN (SELECT post_id FROM replies SEMI JOIN given_files
        USING (imported_from))"""

Trees = dict[str, dict[str, Reply]]
# The file and row of each reply, by its post's id and its own.
Places = dict[tuple[str, str], str]


def import_replies(importer: Importer, sources: Sequence[File], config: Config) -> None:
    """Adds to the trees that the posts have. Every tree is checked before any is stored."""
    new, places = _read_trees(importer, sources, config.imports)
    paths = [file.path for file in sources]
    trees: Trees = defaultdict(dict)
    named = {"named": string_table(post_id=new), "given_files": string_table(imported_from=paths)}
    for row in importer.workspace.query(_STORED, **named).to_pylist():
        tree = trees[row.pop("post_id")]
        if not (config.imports.withdraw_missing and row["imported_from"] in paths):
            tree[row["reply_id"]] = Reply(**row)
    for post_id, replies in new.items():
        for reply in replies.values():
            _refuse_clash(post_id, trees[post_id].get(reply.reply_id), reply, config.imports)
        trees[post_id] |= replies
        try:
            tree_rows(post_id, trees[post_id])
        except Cycle as cycle:
            rows = [places[post_id, reply_id] for reply_id in cycle.reply_ids if reply_id in replies][:REPLIES_SHOWN]
            raise InputError(f"{'; '.join(rows)}: under post {post_id}, {cycle}. Correct one parent_id.") from cycle
    for post_id, tree in trees.items():
        add_tree(importer, post_id, tree)


def _refuse_clash(post_id: str, stored: Reply | None, reply: Reply, settings: ImportSettings) -> None:
    """Two files that both count from 1 would otherwise overwrite each other's replies."""
    if stored and stored.imported_from != reply.imported_from and not settings.replace:
        pairs = [(stored.text, reply.text), (stored.user_id, reply.user_id)]
        if any(old and old != new for old, new in pairs):
            raise InputError(
                f"Under post {post_id}, the id {reply.reply_id} already belongs to a different reply, from "
                f"{stored.imported_from}. Give the replies distinct ids, or pass --set imports.replace=true."
            )


def _read_trees(importer: Importer, sources: Sequence[File], settings: ImportSettings) -> tuple[Trees, Places]:
    posts = importer.workspace.current("posts", ["post_id", "source_id"]).to_pydict()
    source_ids = dict(zip(posts["post_id"], posts["source_id"], strict=True))
    samples = defaultdict(list)
    for post_id, source_id in source_ids.items():
        samples[source_id].append(post_id)

    trees: Trees = defaultdict(dict)
    places: Places = {}
    unknown = []
    for file in sources:
        table = exported.restored(read_table(file, COLUMNS, settings))
        flat = "" if "parent_id" in table.found else " With no parent_id, each reply answers its post."
        times = TimeColumn(table.records, "posted_at", settings.day_first)
        read = table.kept(partial(_read_reply, table, times), importer.report.problems)
        importer.report.notes.append(table.summary + flat + times.note)
        for where, named_post, reply in read:
            if not (post_ids := [named_post] if named_post in source_ids else samples.get(named_post, [])):
                unknown.append(f"{where}: {named_post}")
            for post_id in post_ids:
                own_ids = (post_id, source_ids[post_id])
                # An export of a conversation often has a row for the post itself.
                if reply.reply_id in own_ids and reply.parent_id is None:
                    importer.report.problems["row_is_the_post_itself"].append(where)
                    continue
                if reply.reply_id in own_ids:
                    raise InputError(f"{where}: the reply has its post's id, {reply.reply_id}. Give it another.")
                placed = reply._replace(parent_id=None) if reply.parent_id in own_ids else reply
                first = trees[post_id].setdefault(reply.reply_id, placed)
                places[post_id, reply.reply_id] = where
                if first._replace(imported_from=file.path) != placed:
                    raise InputError(f"{where}: a different reply to {named_post} has the id {reply.reply_id} too.")
    if unknown and not trees:
        raise InputError(f"The workspace has none of these replies' posts ({unknown[0]}). Import the posts first.")
    if unknown:
        importer.report.problems["reply_to_unknown_post"] += unknown
    return trees, places


def _read_reply(table: Table, times: TimeColumn, record: Record) -> tuple[str, str, Reply]:
    """The reply, after its row and the post that the row names."""
    record.require_single_values()
    post_id, reply_id, parent_id, user_id = map(record.id, ("post_id", "reply_id", "parent_id", "user_id"))
    if not post_id or not reply_id:
        raise InputError(f"{record.where} has no {'reply_id' if post_id else 'post_id'}. Fill it in or delete it.")
    if exported.is_export(table, "replies"):
        parent_id = parent_id or as_text(record.cells.get("missing_parent_id")) or None
        text, extra = exported.exact_text(table, record), exported.read_extra(record, "replies")
    else:
        text, extra = record.paragraphs("text") if "text" in table.found else None, record.extra
    require_short(text, record.where)
    reply = Reply(reply_id, parent_id, text, user_id, times.read(record), extra_json(extra), table.file.path)
    return record.where, post_id, reply
