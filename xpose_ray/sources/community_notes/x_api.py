"""Buys the posts that a workspace lacks from the X API, each call reserved against the cap before it is made."""

import html
import json
import math
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Self

import aiohttp
from pydantic import AliasChoices, AliasPath, AwareDatetime, BaseModel, Field, model_validator

from xpose_ray.common.api_keys import read_key, redact
from xpose_ray.common.event_loop import run_to_end
from xpose_ray.common.plain_text import counted
from xpose_ray.common.retries import RetryPolicy, is_transient
from xpose_ray.config import Config
from xpose_ray.config.imports import NotesSettings
from xpose_ray.engine.spending import Budget, spent_usd
from xpose_ray.errors import SetupError
from xpose_ray.sources.community_notes.labels import CLASSES, Labelled
from xpose_ray.sources.files import is_url
from xpose_ray.sources.importer import Importer
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row

PROVIDER = "x_api"
POSTS_PER_CALL = 100
FIRST_WAIT_S = 1.0
RATE_WINDOW_S = 15 * 60
FOUND = "found"

# Only these are final. A post with any other error is asked for again by the next run.
_STATUS_OF_PROBLEM = {
    "resource-not-found": "deleted",
    "not-authorized-for-resource": "protected",
    "resource-unavailable": "unavailable",
}
# X's codes for "undetermined" and for posts of only links, hashtags, mentions or emoji.
_NOT_LANGUAGES = {"und", "zxx", "art", "qam", "qct", "qht", "qme", "qst"}
# The field with a long post's whole text. X's guides use the first name, and its OpenAPI file the second.
_LONG_POST = ("note_tweet", "note_post")
_FIELDS = {
    "tweet.fields": "created_at,lang,attachments,note_tweet",
    "expansions": "attachments.media_keys",
    "media.fields": "type,url",
}
_CONTINUES = "The posts bought so far are kept, and the same command continues."


class _Post(BaseModel):
    id: str
    text: str = Field(validation_alias=AliasChoices(*(AliasPath(name, "text") for name in _LONG_POST), "text"))
    lang: str | None = None
    created_at: AwareDatetime | None = None
    media_keys: list[str] = Field(default=[], validation_alias=AliasPath("attachments", "media_keys"))


class _Media(BaseModel):
    media_key: str
    type: str
    url: str = ""


class _Problem(BaseModel):
    resource_id: str | None = None
    type: str = ""


class Response(BaseModel):
    data: list[_Post] = []
    media: list[_Media] = Field(default=[], validation_alias=AliasPath("includes", "media"))
    errors: list[_Problem] = []

    @model_validator(mode="after")
    def _speaks_of_posts(self) -> Self:
        if not self.data and not any(problem.resource_id for problem in self.errors):
            raise ValueError("it has neither posts nor errors about posts")
        return self

    def rows(self, asked: Sequence[str]) -> list[Row]:
        """One for each post about which X gave a final answer."""
        # Anything but a URL would be read as a path on this machine.
        photos = {m.media_key: m.url for m in self.media if m.type == "photo" and is_url(m.url)}
        answers: dict[str | None, Row] = {
            problem.resource_id: {"status": status}
            for problem in self.errors
            if (status := _STATUS_OF_PROBLEM.get(problem.type.rpartition("/")[2]))
        }
        for post in self.data:
            answers[post.id] = {
                "status": FOUND,
                "text": html.unescape(post.text),
                "language": None if post.lang in _NOT_LANGUAGES else post.lang,
                "posted_at": post.created_at,
                "photo_urls": [photos[key] for key in post.media_keys if key in photos],
            }
        now = datetime.now(UTC)
        return [{"post_id": each, **answers[each], "looked_up_at": now} for each in asked if each in answers]


class _Busy(Exception):
    """A passing fault, with the wait that X asked for, if any."""

    transient = True

    def __init__(self, what: str, retry_after_s: float = 0) -> None:
        super().__init__(what)
        self.retry_after_s = retry_after_s


class XApi:
    def __init__(self, settings: NotesSettings, budget: Budget) -> None:
        self._settings = settings
        self._budget = budget
        self._token = read_key(settings.api_key_env, "imports.notes.api_key_env")

    def look_up(self, post_ids: Sequence[str]) -> tuple[int, list[Row]]:
        """Asks for as many of the first posts as the cap allows. Gives their number and X's answers."""
        attempts = self._settings.max_attempts
        policy = RetryPolicy(max_attempts=attempts, retry_wait_s=FIRST_WAIT_S, max_pause_s=RATE_WINDOW_S)
        try:
            return run_to_end(policy.retrying()(self._attempt, post_ids))
        except _Busy as busy:
            raise SetupError(f"The X API failed {attempts} times, lastly with {busy}. {_CONTINUES}") from None

    async def _attempt(self, post_ids: Sequence[str]) -> tuple[int, list[Row]]:
        price = self._settings.usd_per_post
        while post_ids and not self._budget.reserve(PROVIDER, price * len(post_ids)):
            post_ids = post_ids[: len(post_ids) // 2]
        if not post_ids:
            return 0, []
        try:
            status, headers, body = await self._get(post_ids)
        except (aiohttp.ClientError, TimeoutError) as error:
            # A call that may have arrived may have been billed.
            if isinstance(error, aiohttp.ClientConnectorError):
                self._budget.refund(PROVIDER, price * len(post_ids))
            # Only its name, since an aiohttp error can hold the request's headers.
            raise _Busy(type(error).__name__) from None
        if status != 200:
            self._budget.refund(PROVIDER, price * len(post_ids))
            raise self._refusal(status, headers, body)
        try:
            # Not pydantic's own parser, which refuses the half of an emoji at which X may cut a text.
            response = Response.model_validate(json.loads(body))
        except ValueError:
            raise SetupError(f"The X API's reply has an unknown shape: {self._quoted(body)}. {_CONTINUES}") from None
        self._budget.refund(PROVIDER, price * (len(post_ids) - len(response.data)))
        return len(post_ids), response.rows(post_ids)

    async def _get(self, post_ids: Sequence[str]) -> tuple[int, Mapping[str, str], str]:
        async with aiohttp.request(
            "GET",
            f"{self._settings.base_url}/2/tweets",
            params={"ids": ",".join(post_ids), **_FIELDS},
            headers={"Authorization": f"Bearer {self._token}"},
            timeout=aiohttp.ClientTimeout(total=self._settings.timeout_s),
            allow_redirects=False,
        ) as response:
            return response.status, response.headers, await response.text("utf-8", "replace")

    def _refusal(self, status: int, headers: Mapping[str, str], body: str) -> Exception:
        said = f"{status} {self._quoted(body)}"
        if status == 402 or (status == 429 and "usage-capped" in body):
            return SetupError(f"The X account has no credit left, or is at its monthly limit ({said}). {_CONTINUES}")
        if status in (401, 403):
            return SetupError(f"X refused the token in {self._settings.api_key_env} ({said}). {_CONTINUES}")
        if status == 429 and (reset := headers.get("x-rate-limit-reset", "")).isdecimal():
            return _Busy(said, int(reset) - time.time())
        if is_transient(status):
            return _Busy(said)
        return SetupError(f"The X API answered {said}. Check imports.notes.base_url. {_CONTINUES}")

    def _quoted(self, body: str) -> str:
        return ascii(redact(body, self._token)[:200])


def estimate(importer: Importer, posts: int, config: Config) -> None:
    cost = _cost(posts, config)
    if not config.imports.notes.x_api:
        cost = f"0 calls, since imports.notes.x_api is off. With it on: {cost}"
    importer.report.notes += [f"Dry run, nothing imported. Still needed: {cost}.", _spent(importer, config)]


def buy(importer: Importer, api: XApi, posts: Sequence[Labelled], config: Config) -> None:
    """Each reply is stored before the next call, so a kill loses one call at most."""
    post_ids, done = _fair_order(posts), 0
    while done < len(post_ids):
        asked, rows = api.look_up(post_ids[done : done + POSTS_PER_CALL])
        if not asked:
            importer.report.notes.append(
                f"Stopped at the cap. Still needed: {_cost(len(post_ids) - done, config)}. "
                "Raise spending.cap_usd and run the same command to continue."
            )
            break
        if rows:
            importer.workspace.append(importer.run_id, "x_posts", rows)
        for post_id in sorted(set(post_ids[done : done + asked]) - {row["post_id"] for row in rows}):
            importer.report.problems["x_api_no_answer"].append(post_id)
        done += asked
    importer.workspace.compact()
    importer.report.notes.append(f"Asked the X API for {counted(done, 'post')}. {_spent(importer, config)}")


def _fair_order(posts: Sequence[Labelled]) -> list[str]:
    """The classes alternate, each shuffled, so a cap leaves a balanced sample in which no date gives one away."""
    classes = [sorted((post.post_id for post in posts if post.label == label), key=digest) for label in CLASSES]
    return [post_id for pair in zip_longest(*classes) for post_id in pair if post_id]


def _cost(posts: int, config: Config) -> str:
    usd = posts * config.imports.notes.usd_per_post
    calls = math.ceil(posts / POSTS_PER_CALL)
    return f"{counted(calls, 'call')} to the X API for {counted(posts, 'post')}, at most ${usd:,.3f}"


def _spent(importer: Importer, config: Config) -> str:
    usd = spent_usd(importer.workspace)
    return f"The workspace has spent ${usd:,.3f} of its cap of ${config.spending.cap_usd:,.2f}."
