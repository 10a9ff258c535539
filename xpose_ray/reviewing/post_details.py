"""Everything that is known about one post."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xpose_ray.assessing.by_hand import search_links
from xpose_ray.assessing.facts import FACT_ORDER
from xpose_ray.common.clip_frames import frame_of
from xpose_ray.evidence.stages import STAGES
from xpose_ray.evidence.stances import REFUTES, SUPPORTS
from xpose_ray.reviewing.passages import Piece, in_context
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.reviewing.snapshot import PAGE_PARTS, Snapshot
from xpose_ray.reviewing.timeline import Stop, timeline
from xpose_ray.reviewing.wording import reason_in_words
from xpose_ray.workspace.units import Row

# A heading is cut to this.
MAX_TITLE_CHARS = 200
_STANCE_ORDER = {REFUTES: 0, SUPPORTS: 1}


@dataclass(frozen=True)
class PostDetails:
    post: Row
    columns: dict[str, Any]
    """The user's own."""
    frame_times: dict[str, str]
    """By blob, when each of its images that is a frame shows in its clip."""
    verdict: Row
    """Empty if there is none, as are `finding` and `claim`."""
    finding: Row
    claim: Row
    review: Row
    fact_checks: list[Row]
    """The published ones that match it, best first."""
    facts: list[Row]
    appearances: list[Row]
    """The pages that are verified to have its photos, earliest first, each with its `caption`."""
    queries: list[str]
    hits: int
    quotes: list[Row]
    """Those that refute it, those that support it, and the rest, each most influential first."""
    found_images: list[Row]
    timeline: list[Stop]
    dropped: list[Row]
    problems: list[Row]
    """The steps that failed."""
    search_links: dict[str, str]
    parts: dict[str, dict[str, list[Row]]]
    """For each stage's template, the post's rows in that stage's tables."""


def find_post(snapshot: Snapshot, post_id: str) -> Row:
    query = """SELECT posts.*, rank, story, verdict, probability, model FROM posts JOIN queue USING (post_id)
        WHERE posts.post_id = $id AND queue.post_id = $id"""
    return snapshot.one(query, id=post_id)


def gather(state: ReviewState, snapshot: Snapshot, post: Row) -> PostDetails:
    def rows(table: str, order: str) -> list[Row]:
        return snapshot.rows(f"FROM {table} WHERE post_id = $id ORDER BY {order}", id=post["post_id"])

    verdict, finding, claim = (next(iter(rows(name, "post_id")), {}) for name in ("verdicts", "findings", "claims"))
    hits = rows("hits", "rank, route DESC")
    excerpts, facts = rows("quotes", "route DESC, page_id, kind"), rows("facts", FACT_ORDER)
    captions = {excerpt["page_id"]: excerpt["text"] for excerpt in excerpts if excerpt["kind"] == "caption"}
    quotes = _quotes(state, excerpts, hits, verdict)
    stances = {(row["page_id"], row["text"]): row for row in rows("stances", "page_id")}
    for quote in quotes:
        quote["stance"] = stances.get((quote["page_id"], quote["text"]), {})
    quotes.sort(key=lambda quote: _STANCE_ORDER.get(quote["stance"].get("stance"), len(_STANCE_ORDER)))
    searched = [hit["query"] for hit in hits if hit["route"] == "text" and hit["query"]]
    words = " ".join([post["text"] or "", *(row["text"] for row in rows("image_texts", "place")[:1])])
    return PostDetails(
        post=post,
        frame_times=_frame_times(post),
        columns={name: value for name, value in json.loads(post["extra"] or "{}").items() if value is not None},
        verdict=verdict,
        finding=finding,
        claim=claim,
        review=state.reviews.standing(post),
        fact_checks=[fact for fact in facts if fact["claim"]],
        facts=[fact for fact in facts if not (fact["claim"] or fact["is_verified"])],
        appearances=[
            row | {"caption": captions.get(row["page_id"], "").removeprefix(row["title"] or "").strip()}
            for row in rows("appearances", "published_at NULLS LAST, source")
        ],
        queries=list(dict.fromkeys([*searched, *(claim.get("queries") or ())])),
        hits=len(hits),
        quotes=quotes,
        found_images=rows("found_images", "rank"),
        timeline=timeline(post["posted_at"], [quote["published_at"] for quote in quotes]),
        dropped=_dropped(post["post_id"], rows("drops", "reason, item_id, stage DESC"), hits, quotes),
        problems=rows("problems", "stage, reason"),
        search_links=search_links(finding.get("finding"), words, post["image_sources"] or ()),
        parts={template: {name: rows(name, "rowid") for name in tables} for template, tables in PAGE_PARTS.items()},
    )


def _frame_times(post: Row) -> dict[str, str]:
    named = zip(post["images"] or (), post["image_sources"] or (), strict=False)
    frames = {blob: frame for blob, source in named if (frame := frame_of(source))}
    clips = list(dict.fromkeys(frame.clip for frame in frames.values()))
    names = {clip: f"clip {number}" if len(clips) > 1 else "the clip" for number, clip in enumerate(clips, 1)}
    return {blob: f"{frame.clock} in {names[frame.clip]}" for blob, frame in frames.items()}


def _quotes(state: ReviewState, excerpts: Sequence[Row], hits: Sequence[Row], verdict: Row) -> list[Row]:
    quotes: dict[tuple[str, str], Row] = {}
    for excerpt in excerpts:
        quote = quotes.setdefault((excerpt["page_id"], excerpt["text"]), {**excerpt, "routes": []})
        quote["routes"] = list(dict.fromkeys([*quote["routes"], excerpt["route"]]))

    seen = verdict.get("excerpts") or ()
    for quote in quotes.values():
        own_hits = [hit for hit in hits if _leads_to(hit, quote["page_id"]) or _leads_to(hit, quote["source"])]
        # A model that reads whole articles saw the page, though not as this quote.
        of_page = [item for item in seen if item["page_id"] == quote["page_id"]]
        used = [item for item in of_page if item["text"] == quote["text"]] or [
            item for item in of_page if (item["page_id"], item["text"]) not in quotes
        ]
        influences = [item["influence"] for item in used if item["influence"] is not None]
        quote["used"] = bool(used)
        quote["influence"] = max(influences, key=abs, default=None)
        quote["order"] = (seen.index(used[0]) if used else len(seen), own_hits[0]["rank"] if own_hits else len(hits))
        quote["image"] = next((hit["image"] for hit in own_hits if hit["image"]), None)
        quote["pieces"] = [Piece(quote["text"], quote["kind"] == "quote")]

    located = [quote for quote in quotes.values() if quote["spans"] and quote["commit_id"]]
    for quote, page in zip(located, state.page_texts(located), strict=True):
        quote["pieces"] = in_context(quote["text"], quote["spans"], page) if page else []
    return _with_each_title_once(sorted(quotes.values(), key=lambda quote: quote["order"]))


def _with_each_title_once(quotes: Sequence[Row]) -> list[Row]:
    """A card's heading is its page's title. An excerpt that is no more than that joins the page's other card."""
    for quote in quotes:
        quote["pieces"], quote["title_influence"] = _without_title(quote), None
    with_text = {quote["page_id"]: quote for quote in reversed(quotes) if quote["pieces"]}
    cards = []
    for quote in quotes:
        if not quote["pieces"] and (card := with_text.get(quote["page_id"])):
            card["title_influence"] = quote["influence"]
            card["routes"] = list(dict.fromkeys([*card["routes"], *quote["routes"]]))
            card["order"] = min(card["order"], quote["order"])
        else:
            cards.append(quote)
    return sorted(cards, key=lambda card: card["order"])


def _without_title(quote: Row) -> list[Piece]:
    title, shown = quote["title"] or "", "".join(piece.text for piece in quote["pieces"])
    first_line, _, rest = shown.partition("\n") if quote["kind"] == "caption" else (shown, "", "")
    if len(title) > MAX_TITLE_CHARS or first_line.split() != title.split():
        return list(quote["pieces"])
    return [Piece(rest, False)] if rest else []


def _leads_to(hit: Row, name: str | None) -> bool:
    return name is not None and name in (hit["page_id"], hit["url"], hit["final_url"])


def _dropped(post_id: str, units: Sequence[Row], hits: Sequence[Row], quotes: Sequence[Row]) -> list[Row]:
    """Each source or step that gave nothing, once for each reason."""
    from_snippets = {quote["source"] for quote in quotes if quote["page_kind"] == "snippet"}
    captioned = {name for q in quotes if q["kind"] == "caption" for name in (q["source"], q["page_id"])}
    dropped: dict[tuple[str, str], Row] = {}
    for unit in units:
        if unit["status"] != "failed" and not STAGES[unit["stage"]].finds_evidence:
            continue
        item = (unit["item_id"] or "").removeprefix(f"{post_id} ")
        if unit["reason"] in ("nothing_relevant", "sentence_too_long") and item in captioned:
            continue
        hit = next((hit for hit in hits if _leads_to(hit, item)), {})
        source = hit.get("final_url") or hit.get("url") or (item if "://" in item[:8] else None)
        about = item if unit["stage"] in ("search", "calls") and item != post_id else ""
        entry = {**unit, "source": source, "title": hit.get("title"), "about": about}
        entry["why"] = reason_in_words(unit["reason"])
        entry["snippet_used"] = source is not None and source in from_snippets
        dropped.setdefault((source or f"{unit['stage']} {item}", unit["reason"]), entry)
    return list(dropped.values())
