"""What the stages that ask a VLM share: its pinned revision, its pool, and paying for an endpoint."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, cast

from PIL import Image

from xpose_ray.common.event_loop import run_to_end
from xpose_ray.common.images import load_image
from xpose_ray.common.model_pins import ModelPins, identity
from xpose_ray.engine.dry_run import Cost, PaidStage
from xpose_ray.engine.spending import Budget, SpendingSettings
from xpose_ray.engine.stage import Deliver, Shared
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.context import Context
from xpose_ray.settings import StageSettings
from xpose_ray.vlm.backends import check_setup, load_vlm
from xpose_ray.vlm.base import Request, Vlm
from xpose_ray.vlm.fitting import cut_to_tokens, fit_images, spare_tokens
from xpose_ray.vlm.meter import Meter, estimate_tokens
from xpose_ray.vlm.prompts import as_data
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.workspace.units import Outcome, Row, Unit

if TYPE_CHECKING:
    from xpose_ray.vlm.endpoint import EndpointVlm

# More than any prompt's instructions and schema take.
INSTRUCTION_TOKENS = 1000
# A post's pages are asked about one after another, and share its images.
KEPT_IMAGES = 32

ShownPost = tuple[str, Sequence[Image.Image]]


class Demand(NamedTuple):
    """The most that a unit asks of the model."""

    requests: int
    text: str
    """What each request shows, as far as it is known when the unit is planned."""
    other_tokens: int
    """A bound on what else each request shows, such as a page."""
    images: int
    reply_tokens: int
    """Of all the replies together."""


class VlmStage(PaidStage):
    """`vlm` is None where the settings have the stage do without one."""

    _stopped_by: BaseException | None = None

    def __init__(self, context: Context, settings: StageSettings, vlm: VlmSettings | None, section: str) -> None:
        super().__init__(context.workspace, settings)
        self._spending = context.settings[SpendingSettings]
        self._asks = vlm is not None and self.enabled
        self.vlm_settings, self.model_recipe = vlm or VlmSettings(), None
        if vlm:
            self.pool = vlm.fitted(self.pool)
            self.summary = f"{vlm.model} on {vlm.backend}"
        if self._asks:
            self.vlm_settings, self.model_recipe = _pinned(self.vlm_settings, context.pins, section)
        self.is_io_bound = self._asks and self.vlm_settings.backend != "transformers"

    @abstractmethod
    def demand(self, unit: Unit) -> Demand: ...

    def payees(self) -> list[tuple[str, str]]:
        vlm = self.vlm_settings
        if not (self._asks and vlm.backend == "endpoint"):
            return []
        vlm.require_price()
        return [(vlm.model, self.name)] if vlm.api_key_env or vlm.is_billed else []

    def cost(self, unit: Unit) -> Cost:
        vlm, demand = self.vlm_settings, self.demand(unit)
        shown = min(estimate_tokens(demand.text) + demand.other_tokens, vlm.context_tokens)
        read_tokens = demand.requests * (INSTRUCTION_TOKENS + shown + demand.images * vlm.image_tokens)
        return Cost(vlm.model, self.name, demand.requests, vlm.micro_usd(read_tokens, demand.reply_tokens))

    def check_setup(self) -> None:
        if not self._asks:
            return
        if self.vlm_settings.is_billed and not self._spending.cap_usd:
            raise SetupError(
                f"{self.name} uses a paid endpoint, and spending.cap_usd is 0. Nothing was spent. Set it to what you "
                "allow; `xpose build --dry-run` says what a build needs."
            )
        check_setup(self.vlm_settings)

    def make_shared(self, shared: Shared) -> Budget | None:
        return shared.money(self._spending) if self.vlm_settings.is_billed else None

    def units_at_once(self) -> int | None:
        """How many units go at their own pace, each delivered as it ends. None keeps a batch together."""
        vlm = self.vlm_settings
        # A kill loses what a begun unit has paid for, so no more paid ones begin than can have a request in flight.
        return vlm.concurrency * (1 if vlm.is_billed else 2) if self._asks and vlm.backend == "endpoint" else None

    def load(self) -> None:
        if self._asks:
            self.vlm = load_vlm(self.vlm_settings)
        archive, side_px = self.archive, self.vlm_settings.max_image_side_px
        self._image = lru_cache(KEPT_IMAGES)(lambda blob: load_image(archive.read_blob(blob), side_px))
        self._threads = ThreadPoolExecutor(self.units_at_once() or 1)

    def load_images(self, blobs: Sequence[str]) -> list[Image.Image]:
        """As the model is to see them."""
        return fit_images(list(map(self._image, blobs)), self.vlm_settings)

    def stream(self, units: Sequence[Unit], deliver: Deliver) -> None:
        if not self.units_at_once():
            return super().stream(units, deliver)

        def unless_stopped(unit: Unit) -> None:
            try:
                if not self._stopped_by:
                    self._stream_one(unit, deliver)
            except BaseException as error:  # noqa: BLE001  Every batch raises it, once its begun units have ended.
                self._stopped_by = self._stopped_by or error

        wait([self._threads.submit(unless_stopped, unit) for unit in units])
        if self._stopped_by:
            raise self._stopped_by
        return None

    def _stream_one(self, unit: Unit, deliver: Deliver) -> None:
        """A unit begins only once its whole price is held, so that the cap leaves none half paid for."""
        if not self.vlm_settings.is_billed:
            return super().stream([unit], deliver)
        meter, paying = Meter(self.shared, self.vlm_settings.model, unit.key), copy.copy(self)
        paying.vlm = cast("EndpointVlm", self.vlm).paid_from(meter)
        if run_to_end(meter.hold(self.cost(unit).micro_usd)):
            try:
                PaidStage.stream(paying, [unit], deliver)
            finally:
                run_to_end(meter.release())
        return None


class PostVlmStage(VlmStage):
    """Asks about each post by itself, on the model and pool of `claims`, even when that stage is off."""

    def __init__(self, context: Context, enabled: bool = True) -> None:
        claims = context.settings[ClaimsSettings]
        super().__init__(context, StageSettings(enabled=enabled, pool=claims.pool), claims.vlm, "claims")

    def units_for(self, post: Row) -> list[Unit]:
        task = (post["text"], post["images"][: self.vlm_settings.max_images])
        return [self.unit(post["post_id"], [post["post_id"], task], task)]

    def texts_and_images(self, units: Sequence[Unit]) -> list[ShownPost]:
        return [(text, self.load_images(images)) for text, images in (unit.task for unit in units)]


def request_about(vlm: Vlm, text: str, request: Callable[[str], Request]) -> Request | ItemError:
    """The request about as much of a post's text as the model's context has room for."""
    bare = request("")
    if not (text.strip() or bare.images):
        return ItemError("empty_post", "there is no text and no image to ask about")
    if (room := spare_tokens(vlm, bare.text, len(bare.images), bare.max_tokens)) <= 0:
        return ItemError("vlm_too_long", "context_tokens leaves no room for the post's text")
    return request(cut_to_tokens(vlm, as_data(text), room))


def one_row_each(table: str, units: Sequence[Unit], answers: Sequence[Row | ItemError]) -> list[Outcome]:
    """The outcomes of units that are each a post."""
    return [
        Outcome.failed(row) if isinstance(row, ItemError) else Outcome.ok(**{table: [{"post_id": unit.item_id, **row}]})
        for unit, row in zip(units, answers, strict=True)
    ]


def _pinned(vlm: VlmSettings, pins: ModelPins, section: str) -> tuple[VlmSettings, object]:
    """With what it adds to a recipe. An endpoint's model is known by its name, and by `revision` if one is set."""
    if vlm.backend == "endpoint":
        return vlm, [vlm.model, vlm.revision, vlm.recipe()]
    if not pins.knows(vlm.model):
        # A missing extra is known at once, and the hub can take a while to refuse.
        check_setup(vlm)
    pinned = pins.pin(vlm, f"{section}.vlm.model")
    return pinned, [identity(pinned), vlm.recipe()]
