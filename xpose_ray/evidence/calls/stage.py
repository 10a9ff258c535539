"""Calls: one unit for each distinct search at a live service, whichever posts need it."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import ClassVar

from xpose_ray.common.clip_frames import frame_of
from xpose_ray.common.event_loop import run_to_end
from xpose_ray.common.plain_text import counted
from xpose_ray.engine.dry_run import Cost, Estimate, PaidStage
from xpose_ray.engine.spending import SpendingSettings, in_micro_usd
from xpose_ray.engine.stage import Deliver, Plan, Shared
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.calls import live_providers, live_visual_providers
from xpose_ray.evidence.calls.caller import Answer, Call, Caller
from xpose_ray.evidence.calls.image_access import PresignedCopies, can_fetch, refuse_if_all_images_are_local, s3_client
from xpose_ray.evidence.calls.rate_limiter import RateLimiter
from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_text import ImageTextSettings
from xpose_ray.evidence.image_text.stage import words_in_images
from xpose_ray.evidence.search.hits import interleave
from xpose_ray.evidence.search.services.factcheck import fact_checks_among
from xpose_ray.evidence.search.settings import Provider, SearchSettings
from xpose_ray.settings import StageSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.schemas import texts
from xpose_ray.workspace.units import Outcome, Row, Unit

RESULT_COLUMNS = ("provider", "query", "url", "title", "snippet", "image_url", "published_at", "fact_check_rating")
MAX_RESULTS_PER_CALL = 100
MAX_SEARCHED_FRAMES = 3
NO_PUBLIC_URL = "no_public_url"


def queries_of(post: Row, settings: SearchSettings) -> list[str]:
    generated = [query for claim in post["claims"] for query in claim["queries"]][: settings.generated_queries]
    own = [post["text"], words_in_images(post)] if settings.use_post_text or not generated else []
    return list(dict.fromkeys(filter(None, [*own, *generated])))


class CallsStage(PaidStage):
    name = "calls"
    reads = ("image_texts", "claims")
    writes = ("search_results", "fact_checks")
    derives: ClassVar = {"calls": texts("key", "provider", "route", "kind", "query")}
    is_io_bound = True

    def __init__(self, context: Context) -> None:
        config = context.settings
        self._settings, self._spending = settings, spending = config[SearchSettings], config[SpendingSettings]
        super().__init__(context.workspace, StageSettings(pool=settings.calls.pool))
        claims = config[ClaimsSettings]
        self._most_queries = min(settings.generated_queries, claims.max_queries) if claims.is_on else 0
        self._reads_images = config[ImageTextSettings].enabled
        self.providers = live_providers(config)
        self._for_pages, self._for_images = settings.live_providers(), live_visual_providers(config)
        # Changing this makes every workspace pay again.
        self.recipe = digest(self.name)
        names = ", ".join(dict.fromkeys(provider.name for provider in self.providers))
        paid = any(provider.price_usd for provider in self.providers)
        self.summary = f"{names}; capped at ${spending.cap_usd:,}" if paid else names
        asked = [*(each.identity for each in self.providers), *(["visual", each.name] for each in self._for_images)]
        has_bucket = bool(settings.presign.bucket_url)
        self.plan_inputs = [asked, settings.use_post_text, settings.generated_queries, has_bucket]
        self._copies = PresignedCopies(settings.presign, context.workspace.store) if has_bucket else None

    def plan(self, posts: Sequence[Row]) -> Plan:
        plan = self._plan_for(posts)
        for post in posts:
            calls = {unit.key: unit.task for unit in plan[post["post_id"]] if isinstance(unit.task, Call)}
            post["calls"] = [
                {"key": key, "query": query, "provider": provider.name, "route": provider.route, "kind": provider.kind}
                for key, (provider, query, *_) in calls.items()
            ]
        return plan

    def preflight(self, workspace: Workspace, needed: Callable[[], Estimate]) -> None:
        """Only calls that are still needed count, so a finished workspace needs neither a key nor a cap."""

        def refuse(check: Callable[[], object], matters: Callable[[Estimate], object]) -> None:
            try:
                check()
            except SetupError:
                if matters(needed()):
                    raise

        if not all(map(self._takes_any_image, self.providers)):
            check = partial(refuse_if_all_images_are_local, workspace, self._settings)
            refuse(check, lambda estimate: estimate.skipped.get(NO_PUBLIC_URL))
        if not self._spending.cap_usd and any(provider.price_usd for provider in self.providers) and needed().usd:
            refusal = "A paid provider or endpoint is chosen, and spending.cap_usd is 0. Nothing was done."
            raise SetupError(f"{refusal}\n{needed().summary()}")
        for provider in self.providers:
            refuse(provider.key, partial(_asks, provider))
        if self._copies:
            refuse(partial(s3_client, self._settings.presign), lambda estimate: estimate.calls)

    def explain_skipped(self, reasons: Mapping[str, int]) -> list[str]:
        if not (count := reasons.get(NO_PUBLIC_URL)):
            return []
        return [
            f"{counted(count, 'search', 'searches')} by image cannot be made: the image has no public URL.",
            "If no image has one, the build is refused, and names the providers that take the image itself.",
        ]

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        """With a stand-in for each query that is not written yet."""
        imagined = []
        for post in posts:
            unwritten = [f"query {digest(post['post_id'], number)}" for number in range(self._most_queries)]
            unread = [{"text": f"the words in its image {digest(post['post_id'])} here"}] * self._reads_images
            imagined.append(post | {"claims": [{"queries": unwritten}], "image_texts": unread * bool(post["images"])})
        return [unit for units in self._plan_for(imagined).values() for unit in units]

    def payees(self) -> list[tuple[str, str]]:
        return [(provider.name, provider.route) for provider in self.providers]

    def cost(self, unit: Unit) -> Cost:
        provider = unit.task.provider
        return Cost(provider.name, provider.route, 1, in_micro_usd(provider.price_usd), exact=True)

    def _plan_for(self, posts: Sequence[Row]) -> Plan:
        queries = {post["post_id"]: queries_of(post, self._settings) for post in posts}
        plan: Plan = {post["post_id"]: [] for post in posts}
        for provider in self.providers:
            identity, urls = provider.identity, _image_urls(posts, provider)
            finds_pages, finds_images = provider in self._for_pages, provider in self._for_images
            for post in posts:
                if provider.kind == "reverse":
                    asked = _searched_images(post)
                else:
                    asked = [provider.query_for(text) for text in queries[post["post_id"]] if finds_pages]
                    # Visual evidence is found by the post's own text alone.
                    asked += [provider.query_for(post["text"])] if finds_images else []
                plan[post["post_id"]] += [
                    self.unit(f"{provider.name}: {query}", [identity, query], Call(provider, query, urls.get(query)))
                    for query in dict.fromkeys(filter(None, asked))
                ]
        # An image with no address may have had one when its search was answered.
        unsendable = {unit.key for units in plan.values() for unit in units if not self._is_sendable(unit.task)}
        earlier = self.archive.versions("outcomes", "key", unsendable)
        unsendable -= {row["key"] for row in earlier if row["status"] != "failed"}
        return {
            post_id: [self.skip(unit.item_id, NO_PUBLIC_URL) if unit.key in unsendable else unit for unit in units]
            for post_id, units in plan.items()
        }

    def _takes_any_image(self, provider: Provider) -> bool:
        return provider.kind != "reverse" or bool(provider.service.max_image_bytes or self._copies)

    def _is_sendable(self, call: Call) -> bool:
        return bool(call.image_url) or self._takes_any_image(call.provider)

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """Those that fit under the cap, in the posts' order, so that the money finishes posts and does not begin all.

        The rate limiter still has the last word, since a retry can cost too.
        """
        left, affordable = run_to_end(self.shared.call("micro_usd_left")) if self.shared else math.inf, []
        for unit in units:
            if (price := in_micro_usd(unit.task.provider.price_usd)) <= left:
                left -= price
                affordable.append(unit)
        return super().batches(affordable)

    def make_shared(self, shared: Shared) -> RateLimiter:
        return RateLimiter(shared.money(self._spending), self._settings.services())

    def load(self) -> None:
        self._caller = Caller(self._settings, self.shared, self.archive.read_blob, self._copies)

    def stream(self, units: Sequence[Unit], deliver: Deliver) -> None:
        by_key = {unit.key: unit for unit in units}
        calls = {key: unit.task._replace(failed_before=unit.failed_before) for key, unit in by_key.items()}
        calling = self._caller.call_all(calls, lambda key, answer: deliver(by_key[key], _outcome(answer)))
        # Ctrl-C lets the replies in flight land, since they are paid for.
        run_to_end(calling, on_interrupt=self._caller.interrupt)


def _asks(provider: Provider, needed: Estimate) -> bool:
    return (provider.name, provider.route) in ((own.provider, own.route) for own in needed.providers if own.calls)


def _searched_images(post: Row) -> list[str]:
    """Its photos, and a few frames from the start to the end of each clip, since each search costs as a photo's."""
    clips = defaultdict(list)
    for blob, source in zip(post["images"], post["image_sources"] or (), strict=False):
        if frame := frame_of(source):
            clips[frame.clip].append(blob)
    left_out = set()
    for blobs in clips.values():
        places = (round(n * (len(blobs) - 1) / (MAX_SEARCHED_FRAMES - 1)) for n in range(MAX_SEARCHED_FRAMES))
        left_out |= set(blobs) - {blobs[place] for place in places}
    return [blob for blob in post["images"] if blob not in left_out]


def _image_urls(posts: Sequence[Row], provider: Provider) -> dict[str, str]:
    """Where the provider can fetch each blob."""
    if provider.kind != "reverse" or not provider.service.takes_image_url:
        return {}
    pairs = (pair for post in posts for pair in zip(post["images"], post["image_sources"] or (), strict=False))
    return {blob: source for blob, source in pairs if can_fetch(provider.service.address, source)}


def _outcome(answer: Answer) -> Outcome:
    if isinstance(answer, ItemError):
        return Outcome.failed(answer)
    if not answer:
        return Outcome.empty("no_results")
    hits = enumerate(interleave([answer], MAX_RESULTS_PER_CALL), 1)
    rows = [{"rank": rank, **{name: getattr(hit, name) for name in RESULT_COLUMNS}} for rank, hit in hits]
    return Outcome.ok(search_results=rows, fact_checks=fact_checks_among(answer))
