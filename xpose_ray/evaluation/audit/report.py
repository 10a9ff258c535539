"""An audit as data, and in words."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from xpose_ray.common.plain_text import counted, printable, table
from xpose_ray.config import Config
from xpose_ray.datasets.splits import SPLITS
from xpose_ray.evaluation.audit.audited_set import AuditedSet
from xpose_ray.evaluation.audit.leaks import LEAKS, find_leaks, leak_remedy, leak_sentence
from xpose_ray.workspace import Workspace

IDS_SHOWN = 4
FEW_POSTS = 30
STRONG_SHORTCUT_F1 = 75
# A leak, the count of what its measurement could not see, and the words for that.
_PARTLY_MEASURED = (
    ("later_evidence", "undated_evidence", "excerpts, or their posts, have no date"),
    ("later_evidence", "same_day_evidence", "excerpts are of their post's own day, and may be later"),
    ("fact_check_evidence", "evidence_without_url", "excerpts have no URL, and may be from a fact-checker"),
    ("copied_evidence", "posts_not_built", "posts are not built, and may gain evidence"),
)


def audit(workspace: Workspace, config: Config, *, shortcuts: bool = True) -> dict[str, Any]:
    """Audits the split and the evidence that the settings give. What could not be measured is None, never 0."""
    audited = AuditedSet(workspace, config)
    found, not_measured = find_leaks(audited, LEAKS)
    scored: dict[str, Any] = {}
    if shortcuts:
        # scikit-learn takes seconds to import, which `train`'s summary need not wait for.
        from xpose_ray.evaluation.audit.shortcuts import score_shortcuts

        scored, reasons = score_shortcuts(audited)
        not_measured |= reasons

    evidence = [item for items in audited.evidence.values() for item in items]
    return {
        "posts": len(audited.used),
        "posts_left_out": len(audited.posts) - len(audited.used),
        "posts_not_built": audited.unbuilt,
        "split": audited.split_method,
        "classes": audited.classes,
        "posts_by_split": {split: _class_counts(audited, split) for split in SPLITS},
        "evidence": len(evidence),
        **{name: found.get(name, {}).get("count") for name in LEAKS},
        "later_evidence_share": found.get("later_evidence", {}).get("share"),
        "same_day_evidence": sum(item["days_earlier"] == 0 for item in evidence),
        "undated_evidence": sum(item["days_earlier"] is None for item in evidence),
        "evidence_without_url": sum(item["url"] is None for item in evidence),
        "findings": found,
        "shortcuts": scored,
        "not_measured": not_measured,
    }


def _class_counts(audited: AuditedSet, split: str) -> dict[str, int]:
    counts = Counter(map(audited.class_of, audited.of_split(split)))
    return {name: counts[name] for name in audited.classes if counts[name]}


def _classes_in_splits(report: Mapping[str, Any]) -> list[str]:
    return [name for name in report["classes"] if any(name in counts for counts in report["posts_by_split"].values())]


def audit_text(report: Mapping[str, Any]) -> str:
    sections = [_overview(report), _leaks(report), report["shortcuts"] and _shortcuts(report), _gaps(report)]
    return "\n\n".join(filter(None, sections))


def audit_summary(report: Mapping[str, Any]) -> str:
    found = [leak for leak in report["findings"].values() if leak["count"]]
    checks = f"{len(report['findings'])} of {len(LEAKS)} checks could run"
    lines = [f"Audit: {'these scores may rest on leaks' if found else 'no leaks found'} ({checks}; see `xpose audit`)."]
    lines += [f"{leak_sentence(leak)}: {leak_remedy(leak)}" for leak in found]
    return "\n  ".join(lines + _weak_splits(report))


def _weak_splits(report: Mapping[str, Any]) -> list[str]:
    """A few large groups can make a split that is free of leaks and still measures little."""
    by_split, classes = report["posts_by_split"], _classes_in_splits(report)
    sizes = {split: sum(by_split[split].values()) for split in ("validation", "test")}
    faults = [f"The {split} split has only {counted(n, 'post')}" for split, n in sizes.items() if 0 < n < FEW_POSTS]
    for split, counts in by_split.items():
        if counts and (missing := [name for name in classes if name not in counts]):
            faults.append(f"The {split} split has no {printable(' or '.join(missing))} posts")
    return [f"{fault}, so its scores say little." for fault in faults]


def _overview(report: Mapping[str, Any]) -> str:
    heading = f"{counted(report['posts'], 'labelled post')} with {counted(report['evidence'], 'excerpt')}"
    heading += f"; {report['split']} split."
    if report["posts_left_out"]:
        heading += f" The settings leave out {report['posts_left_out']:,} more."
    classes = _classes_in_splits(report)
    rows = [[split, *(counts.get(name, 0) for name in classes)] for split, counts in report["posts_by_split"].items()]
    if not classes:
        return heading
    return "\n".join([heading, table(["split", *map(printable, classes)], rows), *_weak_splits(report)])


def _leaks(report: Mapping[str, Any]) -> str:
    lines = ["Leaks"]
    for leak in report["findings"].values():
        lines.append(f"  {leak_sentence(leak)}")
        for example in leak["examples"]:
            shown = filter(None, [" and ".join(example["post_ids"][:IDS_SHOWN]), example["detail"]])
            lines.append(f"      {printable(': '.join(shown))}")
        if leak["count"]:
            lines.append(f"    Remove with {leak_remedy(leak)}")
    return "\n".join(lines)


def _shortcuts(report: Mapping[str, Any]) -> str:
    rows = [
        [_spoken(name), round(score["macro_f1"], 1), "{:.1f} to {:.1f}".format(*score["interval"]), score["model"]]
        for name, score in report["shortcuts"].items()
    ]
    heading = "Shortcuts, fitted on the training posts and scored on validation"
    warnings = [
        f"The {_spoken(name)} gives {score['macro_f1']:.1f}, so a detector's score near that does not show "
        "that it uses evidence."
        for name, score in report["shortcuts"].items()
        if score["macro_f1"] >= STRONG_SHORTCUT_F1
    ]
    return "\n".join([heading, table(["shortcut", "macro-F1", "95% interval", "model"], rows), *warnings])


def _gaps(report: Mapping[str, Any]) -> str:
    names_by_reason = defaultdict(list)
    for name, reason in report["not_measured"].items():
        names_by_reason[reason].append(_spoken(name))
    lines = [f"{', '.join(names)}: {printable(reason)}" for reason, names in names_by_reason.items()]
    lines += [f"{report[n]:,} {what}" for leak, n, what in _PARTLY_MEASURED if leak in report["findings"] and report[n]]
    return "\n  ".join(["Not measured", *lines]) if lines else ""


def _spoken(name: str) -> str:
    return name.replace("_", " ")
