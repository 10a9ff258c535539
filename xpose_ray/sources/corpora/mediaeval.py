"""`import mediaeval`: the tweets of MediaEval's Verifying Multimedia Use task, grouped by event."""

import posixpath
import re
from collections.abc import Sequence

from xpose_ray.config import Config
from xpose_ray.errors import InputError
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post, add_posts
from xpose_ray.sources.tabular.cells import TimeColumn
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import read_table

COLUMNS = Columns(
    {
        "id": ("post_id", "tweetId"),
        "text": ("post_text", "tweetText"),
        "image": ("image_id(s)", "imageId(s)", "image_id"),
        "posted_at": ("timestamp",),
        "label": ("label",),
    },
    required=("id", "text", "image"),
    quoted=False,
)


def import_mediaeval(importer: Importer, sources: Sequence[File], config: Config) -> None:
    """A source is a file of tweets, or its folder. Images are found by id anywhere under that folder."""
    files = [file for source in sources for file in tweet_files(source)]
    read = [(file, read_tweets(file, config)) for file in files]
    importer.add_classes((post.label for _, posts in read for post in posts), config.imports.misleading)
    for file, posts in read:
        add_posts(importer, posts, file.parent, origin=file.name)


def tweet_files(source: File) -> list[File]:
    if source.is_file():
        return [source]
    files = [file for file in source.files(recursive=False) if re.search(r"(posts|tweets)\w*\.txt$", file.name)]
    if not files:
        raise InputError(f"{source.path} has no posts.txt or tweets.txt. Name the file of tweets itself.")
    return files


def read_tweets(file: File, config: Config) -> list[Post]:
    images = {posixpath.splitext(f.name)[0]: posixpath.relpath(f.path, file.parent.path) for f in file.parent.files()}
    records = read_table(file, COLUMNS, config.imports).whole()
    times, posts = TimeColumn(records, "posted_at", config.imports.day_first), []
    for record in records:
        # One event's times were saved as "23: 59: 22".
        record.fields["posted_at"] = record.text("posted_at").replace(": ", ":") or None
        image_ids = [name.strip() for name in record.text("image").split(",") if name.strip()]
        if not (post_id := record.id("id")):
            raise InputError(f"{record.where} has no id.")
        label = record.text("label").lower()
        post = Post(
            post_id=post_id,
            source_id=post_id,
            text=record.text("text"),
            image_sources=[images.get(name, name) for name in image_ids],
            posted_at=times.read(record),
            # The task counts humour as fake.
            label="fake" if label == "humor" else label or None,
            group_id=re.split(r"[_\d]", image_ids[0])[0] if image_ids else None,
            extra=record.others,
        )
        posts.append(post)
    return posts
