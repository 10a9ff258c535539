"""The leaks that an audit looks for, each with the settings that remove it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from xpose_ray.datasets.splits import SPLITS, column_value, label_conflicts, same_post_groups
from xpose_ray.evaluation.audit.audited_set import AuditedSet, NotMeasurable
from xpose_ray.library.photo_groups import photo_groups
from xpose_ray.text.duplicates import groups_sharing, is_copy, text_groups
from xpose_ray.workspace.units import Row

EXAMPLES = 3
EXAMPLE_CHARS = 80
_GROUPED = ["data.split=grouped"]
_WITH_DUPLICATES = [*_GROUPED, "data.group_duplicates=true"]

# The cases, each with its `post_ids` and a `detail`, and how many were looked at.
Found = tuple[list[Row], int]


@dataclass(frozen=True)
class Leak:
    find: Callable[[AuditedSet], Found]
    what: str
    """Follows a count, as in "12 of 90 ..."."""
    settings: list[str]


def _case(posts: Sequence[Row], detail: str | None) -> Row:
    return {"post_ids": [post["post_id"] for post in posts], "detail": (detail or "")[:EXAMPLE_CHARS]}


def _across_splits(audited: AuditedSet, groups: np.ndarray, shown: str = "text") -> Found:
    """The held-out posts whose group is also in an earlier split: test after validation, after training."""
    if audited.why_no_split:
        raise NotMeasurable(audited.why_no_split)
    group_of = dict(zip((post["post_id"] for post in audited.posts), groups.tolist(), strict=True))
    earlier: dict[int, Row] = {}
    cases = []
    for split in SPLITS:
        posts = audited.of_split(split)
        for post in posts:
            if twin := earlier.get(group_of[post["post_id"]]):
                cases.append(_case([post, twin], str(column_value(post, shown) or "")))
        earlier = {group_of[post["post_id"]]: post for post in posts} | earlier
    return cases, len(audited.used) - len(audited.of_split("train"))


def _same_post(audited: AuditedSet) -> Found:
    return _across_splits(audited, same_post_groups(audited.posts))


def _duplicate_images(audited: AuditedSet) -> Found:
    if not any(any(post["image_hashes"] or ()) for post in audited.posts):
        raise NotMeasurable("no post has an image")
    return _across_splits(audited, photo_groups(audited.workspace, audited.posts))


def _duplicate_texts(audited: AuditedSet) -> Found:
    texts = [post["text"] or "" for post in audited.posts]
    if not any(texts):
        raise NotMeasurable("no post has a text")
    return _across_splits(audited, text_groups(texts))


def _same_event(audited: AuditedSet) -> Found:
    column = audited.config.data.group_by
    values = [column_value(post, column) for post in audited.posts]
    if not any(values):
        raise NotMeasurable(f"no post has a {column}; data.group_by names the column of events")
    return _across_splits(audited, groups_sharing([[] if value is None else [repr(value)] for value in values]), column)


def _conflicting_labels(audited: AuditedSet) -> Found:
    cases = [_case(own, ", ".join(post["label"] for post in own)) for own in label_conflicts(audited.used)]
    return cases, len(set(same_post_groups(audited.used).tolist()))


def _in_evidence(audited: AuditedSet, leaks: Callable[[Row, Row], bool], needed: str, if_lacking: str) -> Found:
    """`leaks` tells of a post and one of its excerpts, which it cannot do if none has the `needed` field."""
    if not audited.has_excerpts:
        raise NotMeasurable("there are no excerpts" + ("; run `xpose build`" if audited.unbuilt else ""))
    pairs = [(post, item) for post in audited.used for item in audited.evidence[post["post_id"]]]
    leaking = [(post, item) for post, item in pairs if leaks(post, item)]
    if pairs and not leaking and all(item[needed] is None for _, item in pairs):
        raise NotMeasurable(if_lacking)
    cases = [_case([post], item["url"] or item["text"] or f"page {item['page_id']}") for post, item in leaking]
    return cases, len(pairs)


def _later(audited: AuditedSet) -> Found:
    undated = "no excerpt and its post are both dated"
    return _in_evidence(audited, lambda _, item: (item["days_earlier"] or 0) < 0, "days_earlier", undated)


def _fact_checks(audited: AuditedSet) -> Found:
    return _in_evidence(audited, lambda _, item: item["is_fact_check"], "url", "no excerpt has a URL")


def _copies(audited: AuditedSet) -> Found:
    blank = "no excerpt has a text"
    return _in_evidence(audited, lambda post, item: is_copy(post["text"] or "", item["text"] or ""), "text", blank)


LEAKS_AMONG_POSTS = {
    "same_post_across_splits": Leak(_same_post, "held-out posts are also in an earlier split", _WITH_DUPLICATES),
    "duplicate_images_across_splits": Leak(
        _duplicate_images, "held-out posts have a near-duplicate image in an earlier split", _WITH_DUPLICATES
    ),
    "duplicate_texts_across_splits": Leak(
        _duplicate_texts, "held-out posts have a near-duplicate text in an earlier split", _WITH_DUPLICATES
    ),
    "same_event_across_splits": Leak(_same_event, "held-out posts have their event in an earlier split", _GROUPED),
    "conflicting_labels": Leak(_conflicting_labels, "posts occur under two labels", ["data.conflicting_labels=drop"]),
}
LEAKS_IN_EVIDENCE = {
    "later_evidence": Leak(_later, "excerpts are later than their post", ["data.later_pages=false"]),
    "fact_check_evidence": Leak(_fact_checks, "excerpts are from a fact-checker", ["data.fact_checks=false"]),
    "copied_evidence": Leak(_copies, "excerpts only repeat their post", ["data.copies=false"]),
}
LEAKS = LEAKS_AMONG_POSTS | LEAKS_IN_EVIDENCE


def find_leaks(audited: AuditedSet, leaks: Mapping[str, Leak]) -> tuple[dict[str, Row], dict[str, str]]:
    """What each leak comes to, and why the others could not be measured."""
    found, not_measured = {}, {}
    for name, leak in leaks.items():
        try:
            cases, of = leak.find(audited)
        except NotMeasurable as error:
            not_measured[name] = str(error)
            continue
        counts = {"count": len(cases), "of": of, "share": round(len(cases) / max(of, 1), 4)}
        found[name] = counts | {"what": leak.what, "settings": list(leak.settings), "examples": cases[:EXAMPLES]}
    return found, not_measured


def leak_sentence(leak: Row) -> str:
    return f"{leak['count']:,} of {leak['of']:,} {leak['what']} ({leak['share']:.1%})"


def leak_remedy(leak: Row) -> str:
    return " ".join(f"--set {setting}" for setting in leak["settings"])
