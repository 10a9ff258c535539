"""Refuses a build whose live providers could not do their part, before any work is done or money spent."""

from xpose_ray.config import Config
from xpose_ray.errors import SetupError
from xpose_ray.evidence.search.api_keys import read_key
from xpose_ray.evidence.search.image_access import Presigner, can_fetch
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.stages.dry_run import estimate
from xpose_ray.workspace import Workspace


def check_providers(workspace: Workspace, config: Config) -> None:
    """Only calls that are still needed count, so a finished workspace needs neither a key nor a cap."""
    providers = config.live_providers()
    if not providers:
        return
    needed = estimate(workspace, config, up_to="calls")
    if needed.without_url:
        _refuse_if_all_images_are_local(workspace, config.search)
    if needed.usd and not needed.cap_usd:
        raise SetupError(
            f"A paid provider or endpoint is chosen, and spending.cap_usd is 0. Nothing was done.\n{needed.summary()}"
        )
    asked = {(share.provider, share.route) for share in needed.providers if share.calls}
    for provider in providers:
        if (provider.name, provider.route) in asked:
            read_key(provider.service.api_key_env, provider.service_name)
    if needed.calls and config.search.presign.bucket_url:
        Presigner(config.search.presign)


def _refuse_if_all_images_are_local(workspace: Workspace, settings: SearchSettings) -> None:
    query = "FROM (SELECT DISTINCT unnest(image_sources) AS source FROM posts) WHERE source ILIKE 'http%'"
    urls = workspace.query(query)["source"].to_pylist()
    take_bytes = [name for name, provider in settings.offered("image").items() if provider.service.max_image_bytes]
    for provider in settings.live_providers():
        needs_url = provider.kind == "reverse" and provider.name not in take_bytes
        if needs_url and not any(can_fetch(provider.service.address, url) for url in urls):
            raise SetupError(
                f"{provider.name} needs a public URL for each image, and these posts have only local files or private "
                f"addresses. Nothing was spent. Set search.image_providers to one that takes the image itself "
                f"({', '.join(take_bytes)}), import the posts with their images' URLs, or name a bucket of your own "
                "in search.presign.bucket_url."
            )
