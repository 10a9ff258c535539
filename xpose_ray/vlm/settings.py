"""Which vision-language model to run, and how."""

import math
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from xpose_ray.errors import SetupError
from xpose_ray.settings import BaseUrl, KeyVariable, ModelRef, Pool

# Small enough for any machine, but it invents facts, so it only shows that a pipeline works.
TRIAL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# The longest prompt and its reply, with room for a post.
_MIN_TEXT_TOKENS = 2560
_RECIPE_FIELDS = {
    "context_tokens",
    "max_images",
    "max_image_side_px",
    "image_tokens",
    "quantization",
    "stop",
    "chat_template_kwargs",
    "processor_kwargs",
    "extra_body",
}


class VlmSettings(ModelRef):
    """A vision-language model and the engine that runs it."""

    # A key pasted into the wrong setting must not be echoed.
    model_config = ConfigDict(hide_input_in_errors=True)

    model: str = Field(default=TRIAL_MODEL, min_length=1)
    """A Hugging Face repository, a local folder, or the name under which an endpoint serves the model."""
    backend: Literal["transformers", "vllm", "endpoint"] = "transformers"
    """What runs the model: transformers or vLLM inside the actor, or an OpenAI-compatible server."""
    base_url: BaseUrl | None = None
    """The endpoint's address up to `/chat/completions`, such as `http://127.0.0.1:8000/v1`."""
    api_key_env: KeyVariable | None = None
    """The name of the environment variable that holds the endpoint's key; null sends no key."""
    million_tokens_usd: NonNegativeFloat | None = None
    """What the endpoint charges for a million tokens. One with a key needs this; it is 0 for your own server."""
    million_reply_tokens_usd: NonNegativeFloat | None = None
    """What it charges for a million tokens that it writes, if that is another price."""
    concurrency: PositiveInt = 16
    """Requests that each actor has in flight at once (endpoint) or generates together (transformers)."""
    timeout_s: PositiveFloat = 180
    """How long the endpoint may take over one request."""
    max_attempts: PositiveInt = 5
    """How often a request is sent to an endpoint that is busy or down."""
    context_tokens: PositiveInt = 8192
    """The most tokens in a request and its reply together; longer posts and pages are cut to fit."""
    max_images: int = Field(default=1, ge=0)
    """How many of a post's images the model sees; 0 suits a text-only model."""
    max_image_side_px: int = Field(default=896, ge=32)
    """Images are scaled down until their longer side is no more than this."""
    image_tokens: PositiveInt = 1280
    """Tokens of the context that are set aside for each image."""
    tensor_parallel: PositiveInt = 1
    """GPUs across which vLLM splits the model."""
    quantization: str | None = None
    """vLLM's quantisation method, such as `fp8_per_tensor`; null takes the checkpoint as it is."""
    gpu_memory_share: float = Field(default=0.9, gt=0, le=1)
    """The share of each GPU's memory that vLLM takes."""
    trust_remote_code: bool = False
    """Whether to run Python code from the model's repository, which MiniCPM-V needs."""
    stop: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """Strings that end a reply, beside the model's own end token."""
    chat_template_kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Variables for the model's chat template, such as `enable_thinking`."""
    processor_kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments for the model's image processor, such as `do_image_splitting`; an endpoint uses its own."""
    engine_args: dict[str, JsonValue] = Field(default_factory=dict)
    """Further arguments for vLLM's engine, taken not to change the replies."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    """Further fields for each request to the endpoint, such as OpenRouter's `provider`; null drops a field."""

    @model_validator(mode="after")
    def _room_for_text(self) -> Self:
        needed = self.max_images * self.image_tokens + _MIN_TEXT_TOKENS
        if self.context_tokens < needed:
            raise ValueError(f"context_tokens must be at least {needed}; or lower max_images or image_tokens")
        return self

    @property
    def is_billed(self) -> bool:
        return self.backend == "endpoint" and bool(self.million_tokens_usd or self.million_reply_tokens_usd)

    def micro_usd(self, read_tokens: int, reply_tokens: int) -> int:
        """What the endpoint charges for so many tokens, in millionths of a dollar."""
        price = self.million_tokens_usd or 0
        reply_price = price if self.million_reply_tokens_usd is None else self.million_reply_tokens_usd
        return math.ceil(read_tokens * price + reply_tokens * reply_price)

    def require_price(self) -> None:
        if self.backend == "endpoint" and self.api_key_env and self.million_tokens_usd is None:
            raise SetupError(
                f"The endpoint for {self.model} has a key, so it counts against spending.cap_usd and needs a price. "
                "Beside its api_key_env, set million_tokens_usd to what a million tokens cost, "
                "or to 0 for your own server."
            )

    def fitted(self, pool: Pool) -> Pool:
        """An endpoint's client needs no GPU and little memory, and an engine that is split across cards needs each."""
        if self.backend == "endpoint":
            return pool.model_copy(update={"gpus": 0, "memory_gib": 1})
        return pool.model_copy(update={"gpus": self.tensor_parallel}) if self.tensor_parallel > 1 else pool

    def recipe(self) -> dict[str, object]:
        """What changes the replies, apart from the model and its revision."""
        return self.model_dump(mode="json", include=_RECIPE_FIELDS)
