"""The wire format of OpenAI-compatible chat completions, with the ways in which servers report faults."""

import base64
import io
import json
import re
from collections.abc import Mapping
from typing import Any

from PIL import Image

from xpose_ray.common.retries import is_transient, retry_after_s
from xpose_ray.vlm.base import Reply, Request
from xpose_ray.vlm.settings import VlmSettings

_TOO_LONG = re.compile(r"context.(length|size|window)|maximum model length|max_model_len|too long", re.IGNORECASE)


class ChatError(Exception):
    """A request that brought no reply. Its status is 0 if no answer came at all."""

    def __init__(self, status: int, message: str, retry_after_s: float = 0, was_sent: bool = True) -> None:
        super().__init__(f"HTTP {status}: {message}" if status else message)
        self.status = status
        self.retry_after_s = retry_after_s
        # After a timeout, a broken connection or a gateway's error, the model may have answered all the same.
        self.may_be_billed = was_sent and not (400 <= status <= 501 or status in (503, 529))

    @property
    def transient(self) -> bool:
        return self.status in (0, 409) or is_transient(self.status)


def means_too_long(message: str) -> bool:
    return _TOO_LONG.search(message) is not None


def request_body(request: Request, settings: VlmSettings) -> dict[str, Any]:
    """A field that `extra_body` sets to null is left out."""
    images = [{"type": "image_url", "image_url": {"url": _data_url(image)}} for image in request.images]
    cap = "max_completion_tokens" if settings.extra_body.get("max_tokens", 0) is None else "max_tokens"
    schema = {"name": "answer", "strict": True, "schema": request.schema}
    fields = {
        "model": settings.model,
        "messages": [{"role": "user", "content": [*images, {"type": "text", "text": request.text_for_compact_json}]}],
        cap: request.max_tokens,
        "temperature": 0,
        "response_format": {"type": "json_schema", "json_schema": schema},
        # Strict servers refuse fields that they do not know. Even vLLM refuses processor_kwargs in a request.
        "stop": list(settings.stop) or None,
        "chat_template_kwargs": settings.chat_template_kwargs or None,
    }
    return {name: value for name, value in (fields | settings.extra_body).items() if value is not None}


def _data_url(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, "JPEG", quality=92)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def read_document(status: int, headers: Mapping[str, str], text: str) -> dict[str, Any]:
    """A response's JSON. Raises ChatError for a fault, which OpenRouter can report inside a 200."""
    wait_s = retry_after_s(headers.get("Retry-After", ""))
    try:
        document = json.loads(text)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise ChatError(502 if status == 200 else status, f"not a JSON object: {text[:200]!a}", wait_s)
    if status != 200 or document.get("error"):
        raise _fault(status, document.get("error") or document, wait_s)
    return document


def read_reply(document: dict[str, Any]) -> Reply:
    try:
        choice = document["choices"][0]
        finish = choice.get("finish_reason")
        if choice.get("error") or finish in ("error", "abort"):
            raise _fault(200, choice.get("error") or "the model stopped with an error")
        message = choice["message"]
        if message.get("refusal") or finish == "content_filter":
            raise ChatError(403, f"the model declined: {message.get('refusal') or finish!a:.200}")
        reasoning = message.get("reasoning") or message.get("reasoning_content")
        return Reply(_text(message.get("content")), finish == "length", _text(reasoning))
    except (LookupError, TypeError, AttributeError):
        raise ChatError(502, f"not a chat completion: {document!a:.200}") from None


def read_usage(document: dict[str, Any]) -> tuple[int, int] | None:
    """The tokens that the server says it read and wrote."""
    match document.get("usage"):
        case {"prompt_tokens": int(read), "completion_tokens": int(written)} if read > 0 <= written:
            return read, written
    return None


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return json.dumps(content) if isinstance(content, dict) else str(content or "")


def _fault(status: int, error: Any, retry_after_s: float = 0) -> ChatError:
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    if status == 200:
        status = int(code) if code.isdecimal() else 502
    # OpenAI reports an empty account as a 429, which would otherwise be waited out.
    status = {"insufficient_quota": 402, "invalid_api_key": 401, "model_not_found": 404}.get(code, status)
    # OpenRouter refuses with a 402 while too many requests are in flight, though there is credit.
    status = 429 if "openrouter_in_flight_budget" in str(fields.get("metadata")) else status
    message = str(fields.get("message") or error).encode(errors="replace").decode()
    return ChatError(status, message[:300], retry_after_s)
