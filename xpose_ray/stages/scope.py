"""Which posts a build covers, and which stages those posts have no use for."""

import pyarrow as pa

from xpose_ray.config import Config, with_overrides
from xpose_ray.errors import SetupError
from xpose_ray.workspace import Workspace

X_POSE_IS_PRIVATE = (
    "X-POSE's public files have ids and labels, but no post text, images or excerpts. Ask for the full set, with an "
    "academic e-mail address, at https://huggingface.co/datasets/stefpapad/X-POSE. Put its xpose_*_INTERNAL.csv, "
    "minicpm_excerpts_*_INTERNAL.csv and images/ beside the public files, and run `xpose import xpose` again."
)


def posts_with_content(workspace: Workspace) -> pa.ChunkedArray:
    """The ids of the posts that are known by more than their id. Raises SetupError if there is none."""
    post_ids = workspace.query("SELECT post_id FROM posts WHERE text IS NOT NULL ORDER BY commit_id, position")[
        "post_id"
    ]
    if len(post_ids):
        return post_ids
    imported_evidence = workspace.current("posts", ["evidence_imported"])["evidence_imported"].to_pylist()
    if not imported_evidence:
        raise SetupError(f"{workspace.location} has no posts. Add some with `xpose import posts FILE`.")
    if any(imported_evidence):
        raise SetupError(X_POSE_IS_PRIVATE)
    raise SetupError(
        f"The posts in {workspace.location} have ids and labels, but no text or images. Import them again with the X "
        "API or a file of posts; see docs/community-notes.md."
    )


def without_idle_stages(workspace: Workspace, config: Config) -> Config:
    """When every post came with its excerpts, the VLMs need not be fetched, or even be accessible."""
    if len(workspace.query("SELECT 1 FROM posts WHERE evidence_imported IS NOT true LIMIT 1")):
        return config
    idle = ["claims", "search", "fetch", "captions", *(["excerpts"] if config.credibility.enabled else [])]
    return with_overrides(config, {f"{stage}.enabled": False for stage in idle})
