"""The labelled posts, split and evidence that the settings give, as far as the workspace has them."""

from functools import cached_property

from xpose_ray.config import Config
from xpose_ray.errors import SetupError
from xpose_ray.experiments.labels import labelled
from xpose_ray.experiments.post_set import PostSet
from xpose_ray.experiments.splits import assign_splits, split_method
from xpose_ray.experiments.view import visible_evidence
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.labels import MISLEADING, NOT_MISLEADING
from xpose_ray.workspace.units import Row

SPLITS = ("train", "validation", "test")

_POSTS = """
    SELECT post_id, source_id, text, images, image_hashes, posted_at, language, label, split, helpfulness, group_id,
        extra, content_id
    FROM posts ORDER BY post_id"""
# X-POSE's public files list the excerpts and date them, without their text, so no detector's view has them.
_LISTED_EVIDENCE = """
    SELECT post_id, route, page_id, NULL AS text, url, false AS is_fact_check,
        posted_at::DATE - published_at::DATE AS days_earlier
    FROM excerpts JOIN posts USING (post_id) JOIN pages USING (page_id)
    WHERE excerpts.text IS NULL ORDER BY post_id, route, page_id"""


class NotMeasurable(Exception):
    """The workspace lacks what one measurement needs. The message says what."""


class AuditedSet:
    """What `train` would see. Unlike a PostSet, it needs no build and no text."""

    def __init__(self, workspace: Workspace, config: Config) -> None:
        self.workspace = workspace
        self.config = config
        self.unbuilt = len(workspace.query("FROM unfinished_posts"))
        self.built: PostSet | None = None
        self.why_no_vectors = "no evidence is built; run `xpose build`"
        if workspace.manifest.towers and workspace.manifest.bases:
            try:
                self.built = PostSet(workspace, config).with_evidence()
            except SetupError as error:
                self.why_no_vectors = str(error)

        posts = self.built.posts if self.built else self._read_posts()
        _, self._misleading = labelled(workspace, posts, config.data)
        self.posts = [post for post in posts if post["label"]]
        """All that are labelled, whether or not the settings leave them in a split."""
        if not self.posts:
            raise SetupError(f"{workspace.location} has no labelled posts to audit. Import some with a `label` column.")
        self.split_method = split_method(self.posts, config.data)
        self.why_no_split: str | None = None
        self.splits: dict[str, str] = {}
        try:
            self.splits = self._assign_splits()
        except SetupError as error:
            self.why_no_split = str(error)
        self.used = self.posts if self.why_no_split else [p for p in self.posts if p["post_id"] in self.splits]

    def _read_posts(self) -> list[Row]:
        posts = self.workspace.query(_POSTS).to_pylist()
        # Where some posts have their text, the others are never trained on.
        return [post for post in posts if post["text"] is not None] or posts

    def _assign_splits(self) -> dict[str, str]:
        splits = assign_splits(self.posts, self.config.data)
        least = self.config.data.min_train_helpfulness
        unhelpful = {post["post_id"] for post in self.posts if (post["helpfulness"] or 0) < least}
        return {post_id: split for post_id, split in splits.items() if split != "train" or post_id not in unhelpful}

    def of_split(self, name: str) -> list[Row]:
        return [post for post in self.used if self.splits.get(post["post_id"]) == name]

    def class_of(self, post: Row) -> str:
        if self.config.data.classes == "binary":
            return MISLEADING if post["label"] in self._misleading else NOT_MISLEADING
        return str(post["label"])

    @cached_property
    def has_excerpts(self) -> bool:
        """Before the settings filter any."""
        return bool(len(self.workspace.query("SELECT 1 FROM excerpts LIMIT 1")))

    @cached_property
    def evidence(self) -> dict[str, list[Row]]:
        """For each used post."""
        if self.built:
            found = self.built.evidence
        elif self.used and self.used[0]["text"] is None:
            found = self._listed_evidence()
        else:
            found = visible_evidence(self.workspace, self.config) if self.has_excerpts else {}
        return {post["post_id"]: found.get(post["post_id"], []) for post in self.used}

    def _listed_evidence(self) -> dict[str, list[Row]]:
        settings = self.config.data
        least_days = 0 if settings.same_day_is_past else 1
        found: dict[str, list[Row]] = {}
        for row in self.workspace.query(_LISTED_EVIDENCE).to_pylist():
            if not settings.past_only or (row["days_earlier"] is not None and row["days_earlier"] >= least_days):
                found.setdefault(row["post_id"], []).append(row)
        return found
