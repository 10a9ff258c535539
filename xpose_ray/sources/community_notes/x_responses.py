"""Reads a response of the X API's post lookup into rows of `x_posts`."""

import html
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Self

from pydantic import AliasChoices, AliasPath, AwareDatetime, BaseModel, Field, model_validator

from xpose_ray.sources.files import is_url
from xpose_ray.workspace.units import Row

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
