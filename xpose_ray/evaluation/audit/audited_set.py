"""The labelled posts, split and evidence that the settings give, as far as the workspace has them."""

from functools import cached_property

from xpose_ray.config import Config
from xpose_ray.datasets.labelled_set import LabelledSet, read_posts, with_text
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.datasets.view import admits, visible_evidence
from xpose_ray.engine.stage import grouped
from xpose_ray.errors import SetupError
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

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

    def __init__(self, workspace: Workspace, config: Config, built: PostSet | None = None) -> None:
        self.workspace = workspace
        self.config = config
        self.unbuilt = len(workspace.query("FROM unfinished_posts"))
        self.built = built
        self.why_no_vectors = "no evidence is built; run `xpose build`"
        if not built and workspace.manifest.towers and workspace.manifest.plan_digests:
            try:
                self.built = PostSet(workspace, config).with_evidence()
            except SetupError as error:
                self.why_no_vectors = str(error)

        labelled = self.built or _without_build(workspace, config)
        self.classes, self.class_of = labelled.classes, labelled.class_of
        self.posts = labelled.labelled
        """All that are labelled, whether or not the settings leave them in a split."""
        if not self.posts:
            raise SetupError(f"{workspace.location} has no labelled posts to audit. Import some with a `label` column.")
        self.split_method = labelled.split_method
        self.why_no_split: str | None = None
        self.splits: dict[str, str] = {}
        try:
            self.splits = labelled.splits
        except SetupError as error:
            self.why_no_split = str(error)
        self.used = self.posts if self.why_no_split else [p for p in self.posts if p["post_id"] in self.splits]

    def of_split(self, name: str) -> list[Row]:
        return [post for post in self.used if self.splits.get(post["post_id"]) == name]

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
            listed = self.workspace.query(_LISTED_EVIDENCE).to_pylist()
            found = grouped([row for row in listed if admits(self.config.data, row)], "post_id")
        else:
            found = visible_evidence(self.workspace, self.config) if self.has_excerpts else {}
        return {post["post_id"]: found.get(post["post_id"], []) for post in self.used}


def _without_build(workspace: Workspace, config: Config) -> LabelledSet:
    """Where some posts have their text, the others are never trained on."""
    posts = read_posts(workspace)
    return LabelledSet(workspace, config, with_text(posts) or posts)
