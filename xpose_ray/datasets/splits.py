"""Divides labelled posts into train, validation and test. The result does not depend on the posts' order."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from xpose_ray.common.plain_text import counted
from xpose_ray.config.experiments import DataSettings
from xpose_ray.errors import SetupError
from xpose_ray.text.duplicates import duplicate_groups, groups_sharing, joined
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row

SPLITS = ("train", "validation", "test")


def split_method(posts: Sequence[Row], settings: DataSettings) -> str:
    if settings.split != "auto":
        return settings.split
    if any(post["split"] for post in posts):
        return "given"
    return "grouped" if settings.group_duplicates or _some_share_a_group(posts, settings) else "random"


def _some_share_a_group(posts: Sequence[Row], settings: DataSettings) -> bool:
    groups = [group for post in posts if (group := _group(post, settings.group_by)) is not None]
    return len(set(map(str, groups))) < len(groups)


def assign_splits(posts: Sequence[Row], settings: DataSettings) -> dict[str, str]:
    """Each post's split, by id. Dropped posts have none, and dropping them moves no other."""
    splits = _divide(posts, settings)
    if settings.conflicting_labels == "drop":
        for samples in label_conflicts(posts):
            for post in samples:
                del splits[post["post_id"]]
    return splits


def same_post_groups(posts: Sequence[Row]) -> np.ndarray:
    """A number for each sample, shared by those of one post: the same text, with the same id or the same images."""
    return groups_sharing([list(_identities(post)) for post in posts])


def _identities(post: Row) -> Iterator[Hashable]:
    if post["source_id"]:
        # Some data sets use an id again for another post.
        yield "id", post["source_id"], post["text"]
    # Posts known only by their ids all have one content id, and it says nothing of an image that could not be had.
    if post["text"] or post["images"]:
        yield "content", post["content_id"], *(post.get("lost_images") or ())


def label_conflicts(posts: Sequence[Row]) -> list[list[Row]]:
    """The samples of each post that has more than one label."""
    samples = defaultdict(list)
    for post, group in zip(posts, same_post_groups(posts), strict=True):
        samples[group].append(post)
    return [own for own in samples.values() if len({post["label"] for post in own}) > 1]


def column_value(post: Row, column: str) -> object:
    """From a column of ours, or else from the user's."""
    return post[column] if column in post else json.loads(post["extra"] or "{}").get(column)


def _divide(posts: Sequence[Row], settings: DataSettings) -> dict[str, str]:
    method = split_method(posts, settings)
    if method == "chronological":
        return _by_time(posts, settings)
    needs_groups = settings.group_by != "group_id" or not settings.group_duplicates
    if method == "grouped" and needs_groups and not any(_group(post, settings.group_by) for post in posts):
        raise SetupError(f"No post has a {settings.group_by}. Set data.group_by to a column that names their groups.")
    if method != "given":
        # Near-duplicates make small groups, so a split that has no others can still give each class its share.
        stratified = method == "random" or (settings.split == "auto" and not _some_share_a_group(posts, settings))
        return _by_chance(posts, settings, grouped=method == "grouped", stratified=stratified)
    if without := [post["post_id"] for post in posts if not post["split"]]:
        some = counted(len(without), "labelled post has", "labelled posts have")
        raise SetupError(f"{some} no split, such as {without[0]}. Set data.split=random.")
    given = {post["post_id"]: post["split"] for post in posts}
    if "validation" in given.values():
        return given
    training = [post for post in posts if post["split"] == "train"]
    without_test = settings.model_copy(update={"test_share": 0, "fold": 0})
    return given | _by_chance(training, without_test, grouped=True, stratified=False)


def _group(post: Row, column: str) -> object:
    if column == "group_id":
        # Two samples of one post on the platform belong together.
        return post["group_id"] or post["source_id"]
    return column_value(post, column)


def _shuffling_names(posts: Sequence[Row], settings: DataSettings, grouped: bool) -> list[str]:
    """A seeded digest for each post, shared by those that stay together."""
    groups = [_group(post, settings.group_by) if grouped else None for post in posts]
    names = [
        digest(settings.split_seed, ["post", post["post_id"]] if group is None else group)
        for post, group in zip(posts, groups, strict=True)
    ]
    if not (grouped and settings.group_duplicates):
        return names
    duplicates = duplicate_groups([p["text"] or "" for p in posts], [p["image_hashes"] or () for p in posts])
    merged = joined(groups_sharing([[name] for name in names]), same_post_groups(posts), duplicates).tolist()
    name_of = dict(sorted(zip(merged, names, strict=True)))
    return [name_of[group] for group in merged]


def _by_time(posts: Sequence[Row], settings: DataSettings) -> dict[str, str]:
    if undated := [post["post_id"] for post in posts if not post["posted_at"]]:
        some = counted(len(undated), "post has", "posts have")
        raise SetupError(f"A chronological split needs dates, and {some} none, such as {undated[0]}.")
    ordered = sorted(posts, key=lambda post: (post["posted_at"], post["post_id"]))
    train = int(len(posts) * (1 - settings.validation_share - settings.test_share) + 1e-9)
    validation = max(1, int(len(posts) * settings.validation_share + 1e-9))
    names = ["train"] * train + ["validation"] * validation + ["test"] * len(posts)
    return {post["post_id"]: name for post, name in zip(ordered, names, strict=False)}


def _by_chance(posts: Sequence[Row], settings: DataSettings, grouped: bool, stratified: bool) -> dict[str, str]:
    """Lays shuffled groups along a circle, and cuts the test and then the validation posts from it.

    A stratified split has a circle for each class. A group with several labels goes by the first in the alphabet.
    """
    test_start = settings.fold * settings.test_share
    if test_start >= 1 - 1e-9:
        raise SetupError(f"With data.test_share={settings.test_share:g} there is no fold {settings.fold}.")
    circles: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    names = _shuffling_names(posts, settings, grouped)
    label_of = dict(sorted(zip(names, (post["label"] for post in posts), strict=True), reverse=True))
    for post, name in zip(posts, names, strict=True):
        circles[label_of[name] if stratified else None][name].append(post["post_id"])

    splits: dict[str, str] = {}
    for groups in circles.values():
        total, before, places = sum(map(len, groups.values())), 0, {}
        for name in sorted(groups):
            places[name] = round((before + len(groups[name]) / 2) / total - test_start, 9) % 1
            before += len(groups[name])
        rest = sorted((name for name in groups if places[name] >= settings.test_share), key=places.__getitem__)
        validation = {name for name in rest if places[name] < settings.test_share + settings.validation_share}
        # A small set still gets something to validate on.
        validation = validation or set(rest[:1] if len(rest) > 1 else ())
        for name, post_ids in groups.items():
            split = "test" if places[name] < settings.test_share else "validation" if name in validation else "train"
            splits |= dict.fromkeys(post_ids, split)
    return splits
