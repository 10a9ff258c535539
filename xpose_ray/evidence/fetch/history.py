"""What earlier downloads of a URL came to, under any recipe, so that no page is asked for twice."""

from collections.abc import Collection
from dataclasses import dataclass

from xpose_ray.engine.stage import Archive, grouped
from xpose_ray.errors import ItemError
from xpose_ray.web.credibility import SourceFilter
from xpose_ray.workspace.units import Outcome, Row

_FETCH_COLUMNS = ("url", "final_url", "status", "fetched_at", "html", "charset")


@dataclass(frozen=True)
class History:
    lifted: tuple[str, ...] = ()
    """Refusals of our own that the settings no longer make. They are part of the key, so the URL is tried anew."""
    download: Row | None = None
    """The fetch whose HTML is stored."""
    outcome: Outcome | None = None
    """An answer for good, without HTML, that was got under another recipe."""


def histories(
    archive: Archive, urls: Collection[str], recipe: str, excluded: SourceFilter, allow_private: bool
) -> dict[str, History]:
    def is_lifted(row: Row) -> bool:
        if row["ended"] == "skipped":
            return not excluded.reason(row["final_url"])
        return allow_private and row["reason"] == "private_address"

    def history(rows: list[Row]) -> History:
        lifted = tuple(sorted({row["final_url"] for row in rows if is_lifted(row)}))
        if with_html := [row for row in rows if row["html"]]:
            return History(lifted, download=_fetch(with_html[-1]))
        last = rows[-1]
        # A loop that another recipe's crawler gave up may only have wanted a cookie.
        if last["recipe"] == recipe or last["retryable"] or is_lifted(last) or last["reason"] == "too_many_redirects":
            return History(lifted)
        errors = [ItemError(last["reason"], "in an earlier run")] if last["ended"] == "failed" else []
        return History(lifted, outcome=Outcome(last["ended"], last["reason"], {"fetches": [_fetch(last)]}, errors))

    rows = [
        {**row["outcome"], **_fetch(row), "ended": row["outcome"]["status"]}
        for row in archive.versions("fetches", "url", urls)
        if row["outcome"]["stage"] == "fetch" and row["fetched_at"]
    ]
    return {url: history(fetches) for url, fetches in grouped(rows, "url").items()}


def _fetch(row: Row) -> Row:
    return {name: row[name] for name in _FETCH_COLUMNS}
