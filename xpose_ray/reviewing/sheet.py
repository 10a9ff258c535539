"""The columns of a spreadsheet that an editor reads: few, in plain words, and those that matter most first."""

from datetime import date

from xpose_ray.assessing.facts import PHOTO_FACTS, fact_with_source
from xpose_ray.assessing.post_reports import STAGE_COLUMNS
from xpose_ray.reviewing.wording import FINDINGS, reason_in_words
from xpose_ray.sources.exported import CHECKED_POST_ID
from xpose_ray.workspace.labels import by_class, why_unsure
from xpose_ray.workspace.table_files import Link, Percentage
from xpose_ray.workspace.units import Row

# Every sheet has them all, so that a formula that refers to one outlasts the next check. Empty ones are hidden.
HEADINGS = (
    *("Reviewer's verdict", "Finding", "Why", "Detector's probability", "Photo's history", "Problem"),
    *("Reviewer's note", "Reviewer", "Main source", "Source's date", "Also found", "Search by hand", CHECKED_POST_ID),
)
MOST_QUOTES = 3
_PHOTO = {
    "confirmed": "A page with this photo supports the post.",
    "other_context": "The photo is from another context.",
    "generated": "The picture is signed as generated.",
    "unconfirmed": "No page confirms the photo.",
}
_IN_OTHER_COLUMNS = {"finding", "finding_reason", "confidence", "photo", "image_origin"}
_STAGE_COLUMN_TITLES = {"image_text": "Words in the image", "model_topic": "Topic"}


def sheet_cells(post: Row) -> Row:
    """`post` is as `check` gives it."""
    finding, quotes = post.get("finding"), post["excerpts"][:MOST_QUOTES]
    of_photo = [fact for fact in post["facts"] if fact["kind"] in PHOTO_FACTS]
    of_text = [fact for fact in post["facts"] if fact["kind"] not in PHOTO_FACTS]
    main: Row = next(iter([*(fact for fact in of_text if fact["kind"] == "matched"), *quotes]), {})
    why = post["finding_reason"] if finding else why_unsure(post["reason"], bool(quotes))
    cells = (
        post["reviewer_verdict"],
        FINDINGS[finding][0] if finding else "No finding",
        why,
        None if post["probability"] is None else Percentage(post["probability"]),
        _lines(_PHOTO.get(post.get("photo") or ""), *map(fact_with_source, of_photo), post.get("image_origin")),
        _lines(
            *map(_in_words, post["problems"]), "The library has changed since." if post.get("is_outdated") else None
        ),
        post["reviewer_note"],
        post["reviewer"],
        Link.of(main.get("source")),
        date.fromisoformat(str(main["published_at"])[:10]) if main.get("published_at") else None,
        _lines(*map(fact_with_source, of_text), *_unsaid(quotes, why or ""), *_other_details(post)),
        next((Link.of(address, label) for label, address in post["search_links"].items()), None),
        post["post_id"] or None,
    )
    return dict(zip(HEADINGS, cells, strict=True))


def _in_words(problem: str) -> str:
    """A problem that opens with a reason's code opens with its meaning instead."""
    code, _, detail = problem.partition(": ")
    return f"{reason_in_words(code)}: {detail}" if code.isidentifier() and code.islower() else problem


def _unsaid(quotes: list[Row], why: str) -> list[str]:
    return [f"“{quote['cited']}” ({quote['source']})" for quote in quotes if quote["cited"] not in why]


def _other_details(post: Row) -> list[str]:
    details = {
        _STAGE_COLUMN_TITLES.get(name, name.replace("_", " ").capitalize()): post.get(name)
        for name in STAGE_COLUMNS
        if name not in _IN_OTHER_COLUMNS
    }
    details |= {"Detector, by class": by_class(post), "Near duplicates": ", ".join(post.get("duplicates", ()))}
    return [f"{title}: {value}" for title, value in details.items() if value not in (None, "")]


def _lines(*lines: str | None) -> str | None:
    return "\n".join(filter(None, lines)) or None
