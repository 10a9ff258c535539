"""Where a check can look for evidence, and how to give it somewhere."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow.compute as pc

from xpose_ray.common.routes import ROUTES
from xpose_ray.config import Config
from xpose_ray.config.loading import Overrides, load_for_workspace
from xpose_ray.evidence.calls import live_providers
from xpose_ray.evidence.search.settings import OFFLINE_PROVIDERS
from xpose_ray.library.collections import IMPORTED
from xpose_ray.workspace import Workspace

WEB_NOTES = {
    True: "This workspace goes on searching the web. For posts that must not leave this machine, use another one.",
    False: "The workspace's earlier posts are also without the web's evidence, until you run `xpose build --web`.",
}


def with_web(web: bool | None, location: str | Path, source: str | Path | None, overrides: Overrides) -> Overrides:
    """True adds the providers that need no key, and False takes every live one away."""
    if web is None:
        return overrides
    # The remembered providers are given back as the user's own choice, so they must be trusted first.
    search = load_for_workspace(location, source, overrides, uses=("search",) if web else ()).search
    if web:
        # A SearXNG is the user's own to run, and there is none until they say where.
        has_searxng = search.searxng.base_url != type(search.searxng)().base_url
        changes = {"text": [*search.text_providers, *["searxng"] * has_searxng, "wikipedia"]}
    else:
        chosen = {kind: getattr(search, f"{kind}_providers") for kind in (*ROUTES, "visual")}
        changes = {kind: [name for name in names if name in OFFLINE_PROVIDERS] for kind, names in chosen.items()}
    lists = {f"search.{kind}_providers": list(dict.fromkeys(names)) for kind, names in changes.items()}
    if isinstance(overrides, Mapping):
        return {**overrides, **lists}
    return [*overrides, *(f"{key}=[{','.join(names)}]" for key, names in lists.items())]


def notes_on_sources(workspace: Workspace, config: Config, post_ids: Sequence[str]) -> list[str]:
    """Nothing, unless there is no source at all."""
    search = config.search
    chosen = {name for route in ROUTES for name in search.chosen(route)} if search.enabled else set()
    own = {"post_id": post_ids}
    sources = [
        *[("FROM library_pages", IMPORTED)] * ("local" in chosen),
        ("FROM stored_fact_checks", None),
        *[("FROM recorded_hits", own)] * ("recorded" in chosen),
        ("FROM posts WHERE evidence_imported", own),
    ]
    found = (len(workspace.query(f"SELECT 1 {sql} LIMIT 1", about=about)) for sql, about in sources)
    if live_providers(config) or any(found):
        return []
    where = f"-w {shlex.quote(workspace.location)}"
    # A workspace has one set of providers, and `check` sends no post to the web that it was not given.
    has_others = workspace.reopened().count_stored("posts", ~pc.field("post_id").isin(post_ids))
    web = f" for every post: xpose build --web {where}" if has_others else ": run this again with --web"
    return [
        "There was nowhere to look for evidence.",
        f"  To add pages that you trust: xpose import pages URL-OR-FOLDER {where}",
        f"  To search Wikipedia{web}",
    ]
