"""Turns a request's body into one of the API's messages, or into a refusal that names the field."""

from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from xpose_ray.reviewing.service.messages import MAX_BODY_MIB, MAX_POSTS

Message = TypeVar("Message", bound=BaseModel)


def too_large() -> web.HTTPException:
    text = f"A request holds at most {MAX_BODY_MIB} MiB and {MAX_POSTS:,} posts. Split it, or use `xpose check`."
    return web.HTTPRequestEntityTooLarge(MAX_BODY_MIB * 2**20, 0, text=text)


def parsed(model: type[Message], body: bytes) -> Message:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        if (problem["type"], problem["loc"]) == ("too_long", ("posts",)):
            raise too_large() from error
        place = ".".join(map(str, problem["loc"][:3])) or "The body"
        why = "give a data: URL or a web address, never a path" if place.endswith(".image") else problem["msg"]
        why = "give a web address" if place.endswith(".link") else why
        raise web.HTTPBadRequest(text=f"{place}: {why}.") from error
