"""What a live search service is: its settings, the query and request that it takes, and how its reply is read."""

import re
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, ClassVar, Literal

import regex
from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt

from xpose_ray.common.retries import is_transient
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.settings import BaseUrl, KeyVariable, Section

# Pages by words, images by words, and pages by an image.
Kind = Literal["text", "images", "reverse"]


# A service has the setting `text_usd`, `images_usd` or `reverse_usd` for each kind of search that it offers.
Price = Annotated[float, Field(ge=0, description="The price of one such search.")]

_URL = regex.compile(r"https?://\S+", regex.IGNORECASE)
# Every service has its own operators, so marks are kept only where none gives them a meaning: inside a word or number.
_LETTERS = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\u200c\u200d]*"
_WORD = regex.compile(rf"{_LETTERS}(?:(?:['’.&/-]|(?<=\d)[,:](?=\d)){_LETTERS})*%?")
_OPERATOR_WORDS = ("AND", "OR", "NOT", "AROUND")


class Fault(Enum):
    """Why a call gave no answer. The value is the failure's reason."""

    BAD_KEY = "bad_key"
    NO_CREDIT = "no_credit"
    BAD_SETUP = "bad_setup"
    UNREACHABLE = "provider_unreachable"
    BUSY = "provider_busy"
    UNAVAILABLE = "provider_unavailable"
    REJECTED = "provider_rejected"
    UNKNOWN_REPLY = "provider_unknown_reply"


@dataclass
class CallError(Exception):
    fault: Fault
    detail: str
    status: int | None = None
    """None if no reply came, or if the fault was inside a successful one."""
    retry_after_s: float = 0


@dataclass(frozen=True)
class Request:
    path: str
    params: Mapping[str, str | int | None] = field(default_factory=dict, repr=False)
    """Those that are None are left out, as they are from `json`."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    json: Mapping[str, Any] | None = None
    form: Mapping[str, str | bytes] | None = field(default=None, repr=False)
    """Sent as multipart; bytes are a JPEG."""


@dataclass(frozen=True)
class Query:
    kind: Kind
    text: str | None = None
    image_url: str | None = field(default=None, repr=False)
    jpeg: bytes | None = field(default=None, repr=False)
    """Given to a service that takes bytes, when it gets no URL."""


# Gives the JSON of a successful reply, or raises CallError.
Send = Callable[[Request], Awaitable[Any]]


class Service(Section):
    """One account at one service. Its limits hold over all of its kinds of search, and across the cluster."""

    # A key pasted into the wrong setting must not be echoed.
    model_config = ConfigDict(hide_input_in_errors=True, validate_default=True)

    kinds: ClassVar[tuple[Kind, ...]] = ("text",)
    takes_image_url: ClassVar[bool] = True
    max_image_bytes: ClassVar[int] = 0
    """0 if it takes no bytes."""
    max_query_words: ClassVar[int] = 32
    max_query_chars: ClassVar[int] = 400
    own_faults: ClassVar[tuple[tuple[int, str, Fault], ...]] = ()
    """Where it departs from the usual meanings: a status, a pattern in the message, and what the two mean."""

    base_url: BaseUrl
    """The service's address, in which `{language}` stands for that setting."""
    api_key_env: KeyVariable | None = None
    """The name of the environment variable that holds the key."""
    concurrency: PositiveInt = 5
    """The most calls in flight, over all workers."""
    calls_per_minute: PositiveFloat | None = None
    """The most calls begun in a minute, evenly spaced, over all workers."""
    timeout_s: PositiveFloat = 90
    """How long one attempt may take."""
    language: Annotated[str, Field(pattern=r"^[A-Za-z-]+$")] | None = None
    """The language of the results, as a code such as `en`; null leaves it to the service."""

    @property
    def pace_per_minute(self) -> float | None:
        return self.calls_per_minute

    @property
    def address(self) -> str:
        return self.base_url.replace("{language}", self.language or "")

    def options(self) -> dict[str, Any]:
        """The settings that change an answer, and so belong in a call's key."""
        return self.model_dump(include={"language", "country"}, exclude_none=True)

    @abstractmethod
    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        """One billed search. An empty list only where the service said that it found nothing."""

    def fault(self, status: int, message: str) -> Fault:
        """What a status other than 200 means."""
        for own_status, pattern, fault in self.own_faults:
            if status == own_status and re.search(pattern, message, re.IGNORECASE):
                return fault
        if status == 402:
            return Fault.NO_CREDIT
        if status in (401, 403):
            return Fault.BAD_KEY if self.api_key_env else Fault.BAD_SETUP
        if status == 429:
            return Fault.BUSY
        if is_transient(status):
            return Fault.UNAVAILABLE
        return Fault.REJECTED if status >= 400 else Fault.BAD_SETUP

    def may_bill(self, error: CallError) -> bool:
        """False only where the attempt is known to have been free."""
        return error.fault in (Fault.UNAVAILABLE, Fault.REJECTED, Fault.UNKNOWN_REPLY)


class GoogleApi(Service):
    """One of Google's own APIs."""

    own_faults = ((400, "API.key", Fault.BAD_KEY), (403, "billing", Fault.NO_CREDIT))


def service_query(text: str, max_words: int, max_chars: int) -> str:
    """The text's first words, without links or anything that a service would read as an operator."""
    words = _WORD.findall(_URL.sub(" ", text))[:max_words]
    query = " ".join(word.lower() if word in _OPERATOR_WORDS else word for word in words)
    if len(query) <= max_chars:
        return query
    whole_words = query[: max_chars + 1].rpartition(" ")[0]
    # Some scripts have few spaces or none.
    return whole_words if len(whole_words) > max_chars / 2 else query[:max_chars]
