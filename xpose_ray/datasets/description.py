"""A set described as X-POSE is in section 3 of its paper."""

from collections.abc import Mapping
from typing import Any

from xpose_ray.common.plain_text import counted, printable
from xpose_ray.workspace.workspace import Workspace

TOP_DOMAINS = 20
TIMINGS = ("earlier", "same_day", "later", "undated")
LINES_PER_SECTION = 17

# A page counts once for each post that has an excerpt from it, by however many routes it was found.
_EVIDENCE = r"""
    SELECT
        nullif(regexp_extract(lower(url), '^https?://(?:[^/?#]*@)?(?:www\.)?([^/:?#]+)', 1), '') AS domain,
        CASE sign(published_at::DATE - posted_at::DATE)
            WHEN -1 THEN 'earlier' WHEN 0 THEN 'same_day' WHEN 1 THEN 'later' ELSE 'undated' END AS timing
    FROM (SELECT DISTINCT post_id, page_id FROM excerpts) JOIN posts USING (post_id) LEFT JOIN pages USING (page_id)"""


def describe(workspace: Workspace) -> dict[str, Any]:
    """Each breakdown maps a name to its `count` and its `share`, from 0 to 1, of the posts or of the evidence."""
    classes = _counts(workspace, "coalesce(label, 'unlabelled')", "posts")
    languages = _counts(workspace, "coalesce(language, 'unknown')", "posts")
    topics = _counts(workspace, "topic", "topics")
    domains = _counts(workspace, "domain", f"({_EVIDENCE})")
    timings = dict.fromkeys(TIMINGS, 0) | _counts(workspace, "timing", f"({_EVIDENCE})")
    posts, evidence = sum(classes.values()), sum(timings.values())
    if 0 < sum(topics.values()) < posts:
        topics["unknown"] = posts - sum(topics.values())
    return {
        "posts": posts,
        "classes": _with_shares(classes, posts),
        "languages": _with_shares(languages, posts),
        "topics": _with_shares(topics, posts),
        "evidence": evidence,
        "distinct_domains": len(domains),
        "top_domains": _with_shares(dict(list(domains.items())[:TOP_DOMAINS]), evidence),
        "evidence_timing": _with_shares(timings, evidence),
    }


def description_summary(description: Mapping[str, Any]) -> str:
    sections = [
        f"{counted(description['posts'], 'post')}, with {counted(description['evidence'], 'page')} of evidence "
        f"from {counted(description['distinct_domains'], 'domain')}.",
        _section("Classes", description["classes"]),
        _section("Languages", description["languages"]),
        _section("IPTC topics", description["topics"]) or "For topics, run `xpose build --set topics.enabled=true`.",
        _section("Top domains", description["top_domains"]),
    ]
    if description["evidence"]:
        sections.append(_section("Evidence against its post's UTC day", description["evidence_timing"]))
    return "\n\n".join(filter(None, sections))


def _counts(workspace: Workspace, name: str, rows: str) -> dict[str, int]:
    """Commonest first."""
    sql = f"SELECT {name} AS name, count(*) AS n FROM {rows} WHERE {name} IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"
    return {row["name"]: row["n"] for row in workspace.query(sql).to_pylist()}


def _with_shares(counts: Mapping[str, int], total: int) -> dict[str, dict[str, float]]:
    return {name: {"count": count, "share": count / total if total else 0.0} for name, count in counts.items()}


def _section(title: str, parts: Mapping[str, Mapping[str, float]]) -> str:
    lines = [
        f"{part['share']:8.1%} {part['count']:>10,}  {printable(name)}"
        for name, part in list(parts.items())[:LINES_PER_SECTION]
    ]
    if len(parts) > len(lines):
        lines.append(f"{'':21}and {len(parts) - len(lines):,} more")
    return "\n".join([title, *lines]) if lines else ""
