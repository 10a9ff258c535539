"""Calls: one unit for each distinct search at a live service, whichever posts need it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from xpose_ray.common.event_loop import run_to_end
from xpose_ray.common.plain_text import counted
from xpose_ray.engine.dry_run import estimate
from xpose_ray.engine.shared import Shared
from xpose_ray.engine.spending import SpendingSettings, in_micro_usd
from xpose_ray.engine.stage import Cost, Group, Plan, Stage
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.calls import live_providers, live_visual_providers
from xpose_ray.evidence.calls.caller import Answer, Call, Caller
from xpose_ray.evidence.calls.image_access import Presigner, can_fetch, refuse_if_all_images_are_local
from xpose_ray.evidence.calls.presigned_copies import PresignedCopies
from xpose_ray.evidence.calls.rate_limiter import RateLimiter
from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_text import ImageTextSettings
from xpose_ray.evidence.image_text.stage import words_in_images
from xpose_ray.evidence.search.hits import interleave
from xpose_ray.evidence.search.queries import text_queries
from xpose_ray.evidence.search.services.factcheck import fact_checks_among
from xpose_ray.evidence.search.settings import Provider, SearchSettings
from xpose_ray.settings import StageSettings
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import NOTHING_TO_PUBLISH, Outcome, Row, Unit

RESULT_COLUMNS = ("provider", "query", "url", "title", "snippet", "image_url", "published_at", "fact_check_rating")
MAX_RESULTS_PER_CALL = 100
NO_PUBLIC_URL = "no_public_url"


def queries_of(group: Group, settings: SearchSettings) -> dict[str, list[str]]:
    """What is searched for, by post id."""
    claims, in_images = group.rows("claims", "claims", ["queries"]), words_in_images(group)
    return {
        post["post_id"]: _post_queries(post, in_images[post["post_id"]], claims[post["post_id"]], settings)
        for post in group.posts
    }


def _post_queries(post: Row, in_images: str, claims: Sequence[Row], settings: SearchSettings) -> list[str]:
    generated = [query for claim in claims for query in claim["queries"]][: settings.generated_queries]
    return text_queries([post["text"], in_images], generated, settings.use_post_text)


class CallsStage(Stage):
    name = "calls"
    reads = ("image_text", "claims")
    is_io_bound = True

    def __init__(self, context: Context) -> None:
        self._config = config = context.settings
        settings, spending = config[SearchSettings], config[SpendingSettings]
        super().__init__(context.workspace, StageSettings(pool=settings.calls.pool))
        self._settings = settings
        self._spending = spending
        claims = config[ClaimsSettings]
        self._most_queries = min(settings.generated_queries, claims.max_queries) if claims.is_on else 0
        self._reads_images = config[ImageTextSettings].enabled
        self.providers = live_providers(config)
        self.for_pages, self._for_images = settings.live_providers(), live_visual_providers(config)
        # Changing this makes every workspace pay again.
        self.recipe = digest(self.name)
        names = ", ".join(dict.fromkeys(provider.name for provider in self.providers))
        paid = any(provider.price_usd for provider in self.providers)
        self.summary = f"{names}; capped at ${spending.cap_usd:,}" if paid else names

    def plan_inputs(self) -> object:
        settings = self._settings
        asked = [_identity(provider) for provider in self.providers]
        asked += [["visual", provider.name] for provider in self._for_images]
        return [asked, settings.use_post_text, settings.generated_queries, bool(settings.presign.bucket_url)]

    def plan(self, group: Group) -> Plan:
        # The search stages need the tasks, and not only their keys.
        group.memo[self.name] = self._plan_for(group.posts, queries_of(group, self._settings))
        return group.memo[self.name]

    def preflight(self, earlier: Sequence[Stage]) -> None:
        """Only calls that are still needed count, so a finished workspace needs neither a key nor a cap."""
        needed = estimate(self.workspace, [*earlier, self], self._config)
        if needed.skipped.get(NO_PUBLIC_URL):
            refuse_if_all_images_are_local(self.workspace, self._settings)
        if needed.usd and not needed.cap_usd:
            refusal = "A paid provider or endpoint is chosen, and spending.cap_usd is 0. Nothing was done."
            raise SetupError(f"{refusal}\n{needed.summary()}")
        asked = {(share.provider, share.route) for share in needed.providers if share.calls}
        for provider in self.providers:
            if (provider.name, provider.route) in asked:
                provider.key()
        if needed.calls and self._settings.presign.bucket_url:
            Presigner(self._settings.presign)

    def explain_skipped(self, reasons: Mapping[str, int]) -> list[str]:
        if not (count := reasons.get(NO_PUBLIC_URL)):
            return []
        return [
            f"{counted(count, 'search', 'searches')} by image cannot be made: the image has no public URL.",
            "If no image has one, the build is refused, and names the providers that take the image itself.",
        ]

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        """With a stand-in for each query that is not written yet."""
        queries = {}
        for post in posts:
            unwritten = [f"query {digest(post['post_id'], number)}" for number in range(self._most_queries)]
            unread = f"words {digest(post['post_id'])}" if post["images"] and self._reads_images else ""
            queries[post["post_id"]] = _post_queries(post, unread, [{"queries": unwritten}], self._settings)
        return [unit for units in self._plan_for(posts, queries).values() for unit in units]

    def payees(self) -> list[tuple[str, str]]:
        return [(provider.name, provider.route) for provider in self.providers]

    def cost(self, unit: Unit) -> Cost:
        provider = unit.task.provider
        return Cost(provider.name, provider.route, 1, in_micro_usd(provider.price_usd), exact=True)

    def _plan_for(self, posts: Sequence[Row], queries: dict[str, list[str]]) -> Plan:
        plan: Plan = {post["post_id"]: [] for post in posts}
        for provider in self.providers:
            identity, urls = _identity(provider), _image_urls(posts, provider)
            finds_pages, finds_images = provider in self.for_pages, provider in self._for_images
            for post in posts:
                if provider.kind == "reverse":
                    asked = post["images"]
                else:
                    asked = [provider.query_for(text) for text in queries[post["post_id"]] if finds_pages]
                    # Visual evidence is found by the post's own text alone.
                    asked += [provider.query_for(post["text"])] if finds_images else []
                plan[post["post_id"]] += [
                    self.unit(f"{provider.name}: {query}", [identity, query], Call(provider, query, urls.get(query)))
                    for query in dict.fromkeys(filter(None, asked))
                ]
        keys = {unit.key for units in plan.values() for unit in units}
        outcomes = self.workspace.current("outcomes", ["key", "status"], keys=keys).to_pylist()
        statuses = {row["key"]: row["status"] for row in outcomes}
        return {post_id: [self._given(unit, statuses.get(unit.key)) for unit in us] for post_id, us in plan.items()}

    def _given(self, unit: Unit, status: str | None) -> Unit:
        """The unit, in view of how it ended before."""
        call = unit.task
        if status in ("ok", "empty"):
            return unit
        sendable = call.image_url or call.provider.service.max_image_bytes or self._settings.presign.bucket_url
        if call.provider.kind == "reverse" and not sendable:
            return self.skip(unit.item_id, NO_PUBLIC_URL)
        return replace(unit, task=replace(call, failed_before=True)) if status else unit

    def allowance(self) -> Callable[[Unit], bool]:
        """Those that fit under the cap, in the posts' order, so that the money finishes posts and does not begin all.

        The rate limiter still has the last word, since a retry can cost too.
        """
        left = self.shared.micro_usd_in_sight()

        def fits(unit: Unit) -> bool:
            nonlocal left
            if (price := in_micro_usd(unit.task.provider.price_usd)) > left:
                return False
            left -= price
            return True

        return fits

    def make_shared(self, shared: Shared) -> RateLimiter:
        return RateLimiter(shared.budget(self._spending), self._settings.services())

    def load(self) -> None:
        presign = self._settings.presign
        copies = PresignedCopies(presign, self.workspace.store) if presign.bucket_url else None
        self._caller = Caller(self._settings, self.shared, self.workspace.read_blob, copies)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        waiting = {unit.key: unit for unit in units}
        if self.shared.begin(list(waiting)):
            for row in self.workspace.current("outcomes", ["key", "run_id"], keys=list(waiting)).to_pylist():
                if row["run_id"] == self.run_id:
                    del waiting[row["key"]]

        def store(key: str, answer: Answer) -> None:
            self.workspace.publish(self.run_id, self.name, [(waiting[key], _outcome(answer))])

        calling = self._caller.call_all({key: unit.task for key, unit in waiting.items()}, store)
        # Ctrl-C lets the replies in flight land, since they are paid for.
        run_to_end(calling, on_interrupt=lambda: self.shared.stop("Interrupted."))
        return [NOTHING_TO_PUBLISH] * len(units)


def _identity(provider: Provider) -> object:
    """What decides an answer, beside the query. The address, key and price do not."""
    return [provider.service_name, provider.kind, provider.service.options()]


def _image_urls(posts: Sequence[Row], provider: Provider) -> dict[str, str]:
    """Where the provider can fetch each blob."""
    if provider.kind != "reverse" or not provider.service.takes_image_url:
        return {}
    pairs = (pair for post in posts for pair in zip(post["images"], post["image_sources"] or (), strict=False))
    return {blob: source for blob, source in pairs if can_fetch(provider.service.address, source)}


def _outcome(answer: Answer) -> Outcome:
    if isinstance(answer, ItemError):
        return Outcome.failed(answer)
    hits = enumerate(interleave([answer], MAX_RESULTS_PER_CALL), 1)
    rows = [{"rank": rank, **{name: getattr(hit, name) for name in RESULT_COLUMNS}} for rank, hit in hits]
    return (
        Outcome.ok(search_results=rows, fact_checks=fact_checks_among(answer)) if rows else Outcome.empty("no_results")
    )
