"""A chat-completions server on loopback, whose replies a test chooses.

with ChatServer() as server:
    vlm = load_vlm(server.settings())
"""

import asyncio
import inspect
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web

from xpose_ray.vlm.settings import VlmSettings

MODEL = "test-vlm"
_STEPS = {
    "claim": "claim",
    "entities": "context",
    "queries": "queries",
    "sentences": "selection",
    "ready": "probe",
    "summary": "summary",
    "topic": "topic",
    "reasoning": "verdict",
    "quotes": "reading",
}


@dataclass(frozen=True)
class Seen:
    """One request, as the server received it."""

    body: dict[str, Any]
    authorization: str | None
    headers: dict[str, str]

    @property
    def schema(self) -> dict[str, Any]:
        return self.body["response_format"]["json_schema"]["schema"]

    @property
    def step(self) -> str:
        """`claim`, `context`, `queries`, `selection` or `probe`."""
        return _STEPS[next(iter(self.schema["properties"]))]

    @property
    def text(self) -> str:
        return self.body["messages"][0]["content"][-1]["text"]

    @property
    def images(self) -> list[str]:
        return [part["image_url"]["url"] for part in self.body["messages"][0]["content"][:-1]]

    @property
    def sentences(self) -> dict[int, str]:
        return {int(number): text for number, text in re.findall(r"^\[(\d+)\] (.*)$", self.tagged("page"), re.M)}

    def tagged(self, tag: str) -> str:
        """The `post`, `claim`, `details` or `page` in the prompt."""
        return self.text.partition(f"<{tag}>\n")[2].partition(f"\n</{tag}>")[0]


def completion(content: Any, finish_reason: str = "stop", **message: Any) -> web.Response:
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice]})


def failure(status: int, message: str = "failed", code: Any = None, headers: Any = None) -> web.Response:
    return web.json_response({"error": {"code": code or status, "message": message}}, status=status, headers=headers)


def default_reply(seen: Seen) -> dict[str, Any]:
    """A valid answer drawn from the prompt. It selects the sentences that share most words with the post."""
    post = seen.tagged("post") or "A photo"
    if seen.step == "claim":
        return {"claim": f"It is claimed that {post}"[:300]}
    if seen.step == "context":
        about_image = {"image_description": "A photo"} if seen.images else {}
        return dict.fromkeys(seen.schema["properties"], "") | {"entities": [], "what": post[:100]} | about_image
    if seen.step == "queries":
        return {"queries": [f"report {post}"[:100]]}
    if seen.step == "selection":
        shared = {number: len(_words(text) & _words(post)) for number, text in seen.sentences.items()}
        best = sorted((number for number in shared if shared[number]), key=lambda number: -shared[number])
        stance = {"stance": "neutral"} if "stance" in seen.schema["properties"] else {}
        return {"sentences": best[: min(2, seen.schema["properties"]["sentences"]["maxItems"])]} | stance
    if seen.step == "reading":
        return {"quotes": [], "finding": "not_enough"}
    return {"ready": []}


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]{4,}", text.casefold()))


class ChatServer:
    """`reply` takes a Seen, may be async, and gives a dict (an answer), a str (raw content) or a whole Response.

    It can be replaced while the server runs. The client's probes of its set-up go to `probes`, not `requests`; they
    reach `reply` too, so that a broken server is broken for them as well.
    """

    def __init__(self, reply: Callable[[Seen], Any] = default_reply, key: str | None = None) -> None:
        self.reply = reply
        self.key = key
        self.models: list[dict[str, Any]] | None = [{"id": MODEL}]
        self.requests: list[Seen] = []
        self.probes: list[Seen] = []

    def settings(self, **changes: Any) -> VlmSettings:
        return VlmSettings(**{"backend": "endpoint", "model": MODEL, "base_url": self.base_url, **changes})

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._start())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self) -> None:
        app = web.Application(client_max_size=2**26)
        app.add_routes([web.get("/v1/models", self._list), web.post("/v1/chat/completions", self._complete)])
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.base_url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _list(self, _: web.Request) -> web.Response:
        return failure(404) if self.models is None else web.json_response({"data": self.models})

    async def _complete(self, request: web.Request) -> web.Response:
        seen = Seen(await request.json(), request.headers.get("Authorization"), dict(request.headers))
        (self.probes if seen.step == "probe" else self.requests).append(seen)
        if self.key is not None and seen.authorization != f"Bearer {self.key}":
            return failure(401, f"Incorrect key: {seen.authorization}")
        if seen.body["model"] != MODEL:
            return failure(404, "No such model")
        answer = self.reply(seen)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, web.Response):
            return answer
        return completion(answer if isinstance(answer, str) else json.dumps(answer))
