"""Brings the settings that the first release stored, in a workspace or a saved model, up to date."""

import copy
from typing import Any

Settings = dict[str, Any]

# Release 0.1.0 let a detector read evidence that gives the label away. Each setting has its old and its new default.
_LEAK_FILTERS = {
    "fact_checks": (True, False),
    "copies": (True, False),
    "later_pages": (True, False),
    "use_modified_date": (False, None),
    "group_duplicates": (False, True),
    "conflicting_labels": ("keep", "drop"),
}
# Prices of searches that these services do not offer, and keys that they do not take.
_MEANINGLESS = {
    "vision": ("text_usd", "images_usd"),
    "searxng": ("reverse_usd", "api_key_env"),
    "wikipedia": ("images_usd", "reverse_usd", "api_key_env"),
    "factcheck": ("images_usd",),
}


def of_model(card: Settings) -> Settings:
    """A saved model's card, with settings that mean what they meant when it was trained."""
    if not _is_from_first_release(card.get("settings")):
        return card
    settings = _with_same_meaning(card["settings"])
    data = settings["data"]
    if data["split"] == "auto" and data["group_duplicates"] and card["data"]["split"] == "grouped":
        # `auto` now also balances the classes, which would move some of the model's training posts into its test set.
        data["split"] = "grouped"
    return card | {"settings": settings}


def of_workspace(stored: Settings | None) -> tuple[Settings | None, list[str]]:
    """A workspace's remembered settings with today's defaults in place of the old ones, and each such change."""
    if not (stored and _is_from_first_release(stored)):
        return stored, []
    settings = _with_same_meaning(stored)
    if settings.get("judge", {}).pop("entailment", None):
        _from_before_findings(settings)
    data, claims, detector = (settings[name] for name in ("data", "claims", "detector"))
    changes = []
    if not _follows_a_paper(settings):
        new = {name: now for name, (before, now) in _LEAK_FILTERS.items() if data[name] == before}
        data |= new
        changes += [f"data.{name}={_as_typed(value)}" for name, value in new.items()]
        if detector["name"] == "trent" and settings["encoder"]["kind"] == "pair" and detector["trent"] == _TRENT:
            detector["name"] = "trent-plus"
            changes.append("detector.name=trent-plus")
    if claims["enabled"] and (claims["vlm"]["model"], claims["vlm"]["backend"]) == _SMOLVLM:
        claims["enabled"] = None
        changes.append("no claims by SmolVLM")
    return settings, changes


_SMOLVLM = ("HuggingFaceTB/SmolVLM-256M-Instruct", "transformers")
# Someone who changed any of these had chosen TRENT.
_TRENT = {
    "width": 512,
    "heads": 8,
    "dropout": 0.1,
    "feed_forward": "released",
    "streams": ["image_evidence", "text_evidence", "text_image"],
    "fusion": "relational",
    "same_route_only": False,
    "fast": True,
}


def _is_from_first_release(settings: Settings | None) -> bool:
    """Every setting is stored, so one that is missing tells which release wrote them."""
    data = (settings or {}).get("data", {})
    return "fact_checks" in data and "later_pages" not in data


def _with_same_meaning(stored: Settings) -> Settings:
    settings = copy.deepcopy(stored)
    settings["data"]["later_pages"] = True
    search, excerpts = settings.get("search", {}), settings.get("excerpts", {})
    for service, names in _MEANINGLESS.items():
        for name in names:
            search.get(service, {}).pop(name, None)
    search.pop("max_hash_distance", None)
    if (of_ranker := excerpts.get("ranker", {}).pop("max_sentences", None)) is not None:
        limit, usual = (of_ranker, 4) if excerpts["selector"] == "ranker" else (excerpts["max_sentences"], 5)
        excerpts["max_sentences"] = None if limit == usual else limit
    return settings


def _from_before_findings(settings: Settings) -> None:
    judge, ranker, judges = settings["judge"], settings["excerpts"]["ranker"], settings["evaluate"]["judges"]
    if judge["kind"] != "vlm":
        judge["kind"] = "finding"
    for name, own in list(judges.items()):
        if own.get("kind", "vlm") != "vlm" or "entailment" in own:
            del judges[name]
    # One actor of its own was the default, and would now keep the stage from sharing actors with its neighbours.
    if (calls := settings["search"].get("calls", {}).get("pool", {})).get("replicas") == 1:
        calls["replicas"] = None
    # The scale of relevance has moved, and its default with it.
    ranker["min_relevance"] = min(round(ranker["min_relevance"] + 0.3, 6), 3)
    if _follows_a_paper(settings) or settings["encoder"]["kind"] == "imported":
        settings |= {"image_text": {"enabled": False}, "stances": {"enabled": False}}


def _follows_a_paper(settings: Settings) -> bool:
    """Whether they came from the `xpose` preset or `configs/mr2.yaml`, whose protocols were the old defaults."""
    data = settings["data"]
    x_pose = data["images"] == "first" and data["same_day_is_past"] and settings["encoder"]["strip_urls"]
    mr2 = settings["visual_evidence"]["enabled"] and not (data["other_languages"] or settings["excerpts"]["enabled"])
    return bool(x_pose or mr2)


def _as_typed(value: object) -> str:
    return "null" if value is None else str(value).lower()
