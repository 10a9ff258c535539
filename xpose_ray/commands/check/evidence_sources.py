"""Refuses a check that has nowhere to look for evidence."""

from collections.abc import Sequence

from xpose_ray.common.routes import ROUTES
from xpose_ray.config import Config
from xpose_ray.errors import SetupError
from xpose_ray.evidence.calls import live_providers
from xpose_ray.library.collections import IMPORTED
from xpose_ray.workspace import Workspace

NO_SOURCE = """\
The workspace {workspace} has nowhere to look for evidence, so nothing was checked. Choose at least one source:
  pages of your own     xpose import pages FOLDER -w {workspace}
  published fact-checks xpose import claim-reviews FILE -w {workspace}
  Wikipedia, no key     --set search.text_providers=wikipedia
  your SearXNG          --set search.text_providers=searxng --set search.searxng.base_url=URL
  others, by text       --set search.text_providers=NAME, of {text}
  by image              --set search.image_providers=NAME, of {image}
Those others need a key, and the paid ones also --set spending.cap_usd=DOLLARS; see docs/providers.md."""


def require_evidence_source(
    location: str, config: Config, post_ids: Sequence[str] = (), workspace: Workspace | None = None
) -> None:
    search = config.search
    chosen = {name for route in ROUTES for name in search.chosen(route)} if search.enabled else set()
    own = {"post_id": post_ids}
    sources = [
        ("FROM stored_fact_checks", None),
        *[("FROM library_pages", IMPORTED)] * ("local" in chosen),
        *[("FROM recorded_hits", own)] * ("recorded" in chosen),
        ("FROM posts WHERE evidence_imported", own),
    ]
    found = (workspace and len(workspace.query(f"SELECT 1 {sql} LIMIT 1", about=about)) for sql, about in sources)
    if not (live_providers(config) or any(found)):
        keyed = {r: [name for name, p in search.offered(r).items() if p.service.api_key_env] for r in ROUTES}
        raise SetupError(NO_SOURCE.format(workspace=location, **{r: ", ".join(keyed[r]) for r in ROUTES}))
