"""The classes that a detector tells apart, and the labels that it learns from: the posts' own, and their reviews."""

from collections.abc import Collection, Iterable, Sequence

from xpose_ray.config.experiments import DataSettings
from xpose_ray.errors import SetupError
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.labels import BINARY_CLASSES, MISLEADING, UNSURE
from xpose_ray.workspace.manifest import Manifest
from xpose_ray.workspace.units import Row

# As a verdict or a review, `unsure` always means that no side was taken, so a class with that label goes by this name.
LABELLED_UNSURE = f"labelled {UNSURE}"

_REVIEWS = f"SELECT post_id, verdict FROM latest_reviews WHERE verdict != '{UNSURE}'"


def class_name(label: str) -> str:
    return LABELLED_UNSURE if label == UNSURE else label


def in_class_order(classes: Iterable[str], misleading: Collection[str]) -> list[str]:
    """What is misleading comes last, so that with two classes the single logit is its. Every output has this order."""
    return sorted(dict.fromkeys(classes), key=misleading.__contains__)


def workspace_classes(manifest: Manifest) -> tuple[list[str], list[str]]:
    """The classes, and those that mean misleading."""
    misleading = list(map(class_name, manifest.misleading))
    return in_class_order(map(class_name, manifest.classes), misleading), misleading


def settle_labels(workspace: Workspace, posts: Sequence[Row], settings: DataSettings) -> tuple[list[str], list[str]]:
    """Makes each post's `label` the name of its class, or its review if the settings ask.

    Returns the classes that the posts have, and those of them that mean misleading.
    """
    classes, misleading = workspace_classes(workspace.manifest)
    for post in posts:
        post["label"] = post["label"] and class_name(post["label"])
    if settings.reviews:
        verdicts = {row["post_id"]: row["verdict"] for row in workspace.query(_REVIEWS).to_pylist()}
        names = {each: _class_of(each, classes, misleading, settings) for each in sorted(set(verdicts.values()))}
        _relabel(posts, {post_id: names[verdict] for post_id, verdict in verdicts.items()})
        new = [name for name in names.values() if name not in classes]
        classes, misleading = classes + new, misleading + [name for name in new if name == MISLEADING]
    present = in_class_order(filter({post["label"] for post in posts}.__contains__, classes), misleading)
    return present, [name for name in present if name in misleading]


def _relabel(posts: Sequence[Row], labels: dict[str, str]) -> None:
    has_splits = any(post["split"] for post in posts)
    for post in posts:
        # A reviewer has seen a model's answer, which must not become what the next model is tested against.
        if (label := labels.get(post["post_id"])) and not (post["split"] == "test" and post["label"]):
            post["label"] = label
            post["split"] = post["split"] or ("train" if has_splits else None)


def _class_of(verdict: str, classes: Sequence[str], misleading: Sequence[str], settings: DataSettings) -> str:
    """A reviewer may have said only which side a post is on."""
    if verdict in classes or verdict not in BINARY_CLASSES:
        return verdict
    side = [name for name in classes if (name in misleading) == (verdict == MISLEADING)]
    if len(side) > 1 and settings.classes != "binary":
        raise SetupError(f"Some reviews say {verdict!r}, which could be {' or '.join(side)}. Set data.classes=binary.")
    return side[0] if side else verdict
