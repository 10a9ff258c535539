"""The labels that an experiment learns from: the posts' own, and the verdicts of their reviews."""

from collections.abc import Sequence

from xpose_ray.errors import SetupError
from xpose_ray.training.experiment_settings import DataSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.labels import BINARY_CLASSES, MISLEADING, UNSURE
from xpose_ray.workspace.units import Row

REVIEWS = f"SELECT post_id, verdict FROM latest_reviews WHERE verdict != '{UNSURE}'"


def labelled(workspace: Workspace, posts: Sequence[Row], settings: DataSettings) -> tuple[list[str], list[str]]:
    """Puts reviews into the posts' `label` if the settings ask. Returns the classes, and those that mean misleading."""
    classes, misleading = list(workspace.manifest.classes), list(workspace.manifest.misleading)
    if not settings.reviews:
        return classes, misleading
    verdicts = {row["post_id"]: row["verdict"] for row in workspace.query(REVIEWS).to_pylist()}
    names = {verdict: _class_of(verdict, classes, misleading, settings) for verdict in sorted(set(verdicts.values()))}
    has_splits = any(post["split"] for post in posts)
    for post in posts:
        # A reviewer has seen a model's answer, which must not become what the next model is tested against.
        if (verdict := verdicts.get(post["post_id"])) and not (post["split"] == "test" and post["label"]):
            post["label"] = names[verdict]
            post["split"] = post["split"] or ("train" if has_splits else None)
    new = [name for name in names.values() if name not in classes]
    return classes + new, misleading + [name for name in new if name == MISLEADING]


def _class_of(verdict: str, classes: Sequence[str], misleading: Sequence[str], settings: DataSettings) -> str:
    """A reviewer may have said only which side a post is on."""
    if verdict in classes or verdict not in BINARY_CLASSES:
        return verdict
    side = [name for name in classes if (name in misleading) == (verdict == MISLEADING)]
    if len(side) > 1 and settings.classes != "binary":
        raise SetupError(f"Some reviews say {verdict!r}, which could be {' or '.join(side)}. Set data.classes=binary.")
    return side[0] if side else verdict
