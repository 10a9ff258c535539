"""The API's OpenAPI description."""

from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from xpose_ray.reviewing.queue import Filters
from xpose_ray.reviewing.service import messages

_REFUSALS = {
    "400": "The request cannot be read.",
    "401": "The token is missing or wrong.",
    "404": "There is no such post, page, fact-check or job.",
    "408": "The request stopped before its end.",
    "409": "The workspace is being written to, is not set up for this, or has a later review.",
    "413": f"Over {messages.MAX_BODY_MIB} MiB, or over {messages.MAX_POSTS:,} posts.",
    "429": "Too many posts are waiting. Retry-After says when to try again.",
}
_MODELS = (
    messages.CheckRequest,
    messages.NewReview,
    messages.RemovalRequest,
    messages.Removal,
    messages.Checked,
    messages.JobState,
    messages.Review,
    messages.StoredPost,
    messages.Listing,
    messages.Health,
    messages.Refusal,
)


def _json(model: type[BaseModel]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}}


def _operation(summary: str, replies: dict[str, type[BaseModel]], **more: Any) -> dict[str, Any]:
    responses = {status: {"description": model.__name__} | _json(model) for status, model in replies.items()}
    responses |= {status: {"description": text} | _json(messages.Refusal) for status, text in _REFUSALS.items()}
    return {"summary": summary, "responses": responses, **more}


def _text(name: str, place: str) -> dict[str, Any]:
    return {"name": name, "in": place, "required": True, "schema": {"type": "string", "minLength": 1}}


@cache
def description() -> dict[str, Any]:
    template = "#/components/schemas/{model}"
    _, schemas = models_json_schema([(model, "validation") for model in _MODELS], ref_template=template)
    filters = [{"name": n, "in": "query", "schema": s} for n, s in Filters.model_json_schema()["properties"].items()]
    file = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
    post_id = [_text("post_id", "path")]
    check = f"Check posts. More than {messages.MAX_POSTS_AT_ONCE}, or `Prefer: respond-async`, gives a job to poll."
    metrics = _operation("The server's counts and times, for Prometheus.", {})
    text = {"text/plain": {"schema": {"type": "string"}}}
    metrics["responses"]["200"] = {"description": "Prometheus's text format", "content": text}
    paths = {
        "/api/check": {
            "post": _operation(
                check, {"200": messages.Checked, "202": messages.JobState}, requestBody=_json(messages.CheckRequest)
            )
        },
        "/api/files": {
            "post": _operation(
                "Check a table of posts.",
                {"202": messages.JobState},
                parameters=[_text("name", "query")],
                requestBody=file,
            )
        },
        "/api/outdated": {"post": _operation("Check the posts that are out of date.", {"202": messages.JobState})},
        "/api/remove": {
            "post": _operation(
                "Erase posts, pages or fact-checks for good.",
                {"200": messages.Removal},
                requestBody=_json(messages.RemovalRequest),
            )
        },
        "/api/jobs/{job_id}": {
            "get": _operation(
                "A job's progress, and then its posts.",
                {"200": messages.JobState},
                parameters=[_text("job_id", "path")],
            )
        },
        "/api/posts": {"get": _operation("The queue, riskiest first.", {"200": messages.Listing}, parameters=filters)},
        "/api/posts/{post_id}": {
            "get": _operation("A post with its evidence.", {"200": messages.StoredPost}, parameters=post_id)
        },
        "/api/posts/{post_id}/review": {
            "put": _operation(
                "Save a review.", {"200": messages.Review}, parameters=post_id, requestBody=_json(messages.NewReview)
            )
        },
        "/api/health": {"get": _operation("Whether checks can run, and how many wait.", {"200": messages.Health})},
        "/metrics": {"get": metrics},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "xpose serve", "version": "1"},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }
