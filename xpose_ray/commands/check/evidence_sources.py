"""Refuses a check that has nowhere to look for evidence."""

from collections.abc import Sequence

from xpose_ray.common.routes import ROUTES
from xpose_ray.config import Config
from xpose_ray.errors import SetupError
from xpose_ray.evidence.calls import live_providers
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table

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
    sources = [
        "SELECT 1 FROM posts SEMI JOIN checked USING (post_id) WHERE evidence_imported",
        *["SELECT 1 FROM recorded_hits SEMI JOIN checked USING (post_id)"] * ("recorded" in chosen),
        *["SELECT 1 FROM library_pages"] * ("local" in chosen),
        "SELECT 1 FROM stored_fact_checks",
    ]
    query, checked = f"{' UNION ALL '.join(sources)} LIMIT 1", string_table(post_id=post_ids)
    if not (live_providers(config) or (workspace and len(workspace.query(query, checked=checked)))):
        keyed = {r: [name for name, p in search.offered(r).items() if p.service.api_key_env] for r in ROUTES}
        raise SetupError(NO_SOURCE.format(workspace=location, **{r: ", ".join(keyed[r]) for r in ROUTES}))
