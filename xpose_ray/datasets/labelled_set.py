"""Posts with their classes and splits. Training and the audit both start here, and so agree on them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from xpose_ray.config import Config
from xpose_ray.datasets.labels import settle_labels
from xpose_ray.datasets.splits import SPLITS, assign_splits, split_method
from xpose_ray.errors import SetupError
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.labels import BINARY_CLASSES, MISLEADING, NOT_MISLEADING
from xpose_ray.workspace.units import Row

_POSTS = """
    SELECT post_id, source_id, text, images, image_hashes, posted_at, language, label, split, helpfulness, group_id,
        extra, content_id, lost_images, post_id IN (FROM unfinished_posts) AS unfinished
    FROM posts {among} LEFT JOIN (
        SELECT key, commit_id, list(DISTINCT detail ORDER BY detail) AS lost_images FROM stored_failures
        WHERE starts_with(reason, 'image_') GROUP BY ALL) USING (key, commit_id)
    ORDER BY post_id"""


def rows_among(workspace: Workspace, query: str, only: Sequence[str] | None, **parts: object) -> list[Row]:
    """Where the query says `{among}`, it is narrowed to `only` these posts. The `parts` fill its other gaps."""
    query = query.format(among="" if only is None else "SEMI JOIN chosen USING (post_id)", **parts)
    return workspace.query(query, chosen=string_table(post_id=only or ())).to_pylist()


def read_posts(workspace: Workspace, only: Sequence[str] | None = None) -> list[Row]:
    """By id. `lost_images` tells of each image that the import could not have; `text` is None if only ids are known."""
    return rows_among(workspace, _POSTS, only)


def with_text(posts: Sequence[Row]) -> list[Row]:
    """Those that a detector can be given."""
    return [post for post in posts if post["text"] is not None]


X_POSE_IS_PRIVATE = (
    "X-POSE's public files have ids and labels, but no post text, images or excerpts. Ask for the full set, with an "
    "academic e-mail address, at https://huggingface.co/datasets/stefpapad/X-POSE. Put its xpose_*_INTERNAL.csv, "
    "minicpm_excerpts_*_INTERNAL.csv and images/ beside the public files, and run `xpose import xpose` again."
)


def require_posts(workspace: Workspace) -> None:
    if workspace.has_post("text IS NOT NULL"):
        return
    imported_evidence = workspace.current("posts", ["evidence_imported"])["evidence_imported"].to_pylist()
    if not imported_evidence:
        raise SetupError(f"{workspace.location} has no posts. Add some with `xpose import posts FILE`.")
    if any(imported_evidence):
        raise SetupError(X_POSE_IS_PRIVATE)
    raise SetupError(
        f"The posts in {workspace.location} have ids and labels, but no text or images. Import them again with the X "
        "API or a file of posts; see docs/datasets.md."
    )


class LabelledSet:
    def __init__(self, workspace: Workspace, config: Config, posts: list[Row]) -> None:
        self.workspace, self.config, self.posts = workspace, config, posts
        self.classes, self.misleading = settle_labels(workspace, posts, config.data)
        self.labelled = [post for post in posts if post["label"]]
        self._class_of_label = {name: name for name in self.classes}
        if config.data.classes == "binary":
            self._class_of_label = {n: MISLEADING if n in self.misleading else NOT_MISLEADING for n in self.classes}
            self.classes, self.misleading = BINARY_CLASSES, [MISLEADING]
        numbers = {label: self.classes.index(name) for label, name in self._class_of_label.items()}
        self.labels = np.array([numbers.get(post["label"], -1) for post in posts], np.int64)
        """Each post's place in `classes`, or -1."""

    def class_of(self, post: Row) -> str:
        return self._class_of_label[post["label"]]

    @cached_property
    def split_method(self) -> str:
        return split_method(self.labelled, self.config.data)

    @cached_property
    def splits(self) -> dict[str, str]:
        """By id, for the labelled posts that the settings leave in. Raises SetupError if they cannot be split."""
        least = self.config.data.min_train_helpfulness
        unhelpful = {post["post_id"] for post in self.labelled if (post["helpfulness"] or 0) < least}
        splits = assign_splits(self.labelled, self.config.data)
        return {post_id: split for post_id, split in splits.items() if split != "train" or post_id not in unhelpful}

    @cached_property
    def rows(self) -> dict[str, list[int]]:
        """The places in `posts` of each split. Raises SetupError if no detector could be trained on them."""
        if len(set(self.labels) - {-1}) < 2:
            raise SetupError(
                "Training needs posts of at least two classes. Import posts with a `label` column, or give verdicts in "
                "`xpose review` and pass --set data.reviews=true."
            )
        if not self.misleading:
            raise SetupError(
                f"None of the classes ({', '.join(self.classes)}) is known to mean misleading. Import the posts again "
                "with --set imports.misleading=LABEL."
            )
        rows: dict[str, list[int]] = {name: [] for name in SPLITS}
        for row, post in enumerate(self.posts):
            if split := self.splits.get(post["post_id"]):
                rows[split].append(row)
        for name in ("train", "validation"):
            if not rows[name]:
                raise SetupError(
                    f"The {self.split_method} split leaves no {name} posts. Near-duplicates stay on one side, and "
                    "posts under two labels are dropped. Label more posts that differ, or check the `data` settings."
                )
        return rows
