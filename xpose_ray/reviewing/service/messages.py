"""The API's requests and replies, from which its OpenAPI description is made."""

from typing import Annotated, Any, Literal, Self

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from xpose_ray.reviewing.reviews import MAX_NAME_CHARS, MAX_NOTE_CHARS
from xpose_ray.sources.limits import MAX_IMAGES_PER_POST, MAX_TEXT_CHARS

MAX_BODY_MIB = 32
MAX_POSTS = 2000
# A request with more posts than this is answered with a job to poll.
MAX_POSTS_AT_ONCE = 16

Image = Annotated[str, Field(pattern=r"^(data:|https?://)", description="A data: URL or a public address.")]
_REMEDIES = {"image": "give a data: URL or a web address, never a path", "link": "give a web address"}


def too_large() -> web.HTTPException:
    text = f"At most {MAX_BODY_MIB} MiB and {MAX_POSTS:,} posts can be sent at once. Split it, or use `xpose check`."
    return web.HTTPRequestEntityTooLarge(MAX_BODY_MIB * 2**20, 0, text=text)


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @classmethod
    def parsed(cls, body: bytes) -> Self:
        """A refusal names the field."""
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            problem = error.errors()[0]
            if (problem["type"], problem["loc"]) == ("too_long", ("posts",)):
                raise too_large() from error
            place = ".".join(map(str, problem["loc"][:3])) or "The body"
            why = _REMEDIES.get(place.rpartition(".")[2], problem["msg"])
            raise web.HTTPBadRequest(text=f"{place}: {why}.") from error


class NewPost(_Request):
    """It needs a text or an image, or else a link."""

    text: str | None = Field(default=None, max_length=MAX_TEXT_CHARS)
    image: Image | Annotated[list[Image], Field(max_length=MAX_IMAGES_PER_POST)] | None = None
    link: str | None = Field(default=None, pattern=r"^https?://", max_length=8000)
    """An article or a public post, whose own page gives the text, the images and the date."""
    posted_at: str | None = Field(default=None, max_length=100, examples=["2025-03-14T09:20:00Z"])
    id: Annotated[str, Field(max_length=1000)] | int | None = None


class CheckRequest(_Request):
    posts: list[NewPost] = Field(min_length=1, max_length=MAX_POSTS)


class NewReview(_Request):
    """A verdict or note that is left out is kept, and one that is null is cleared."""

    verdict: str | None = None
    note: str | None = Field(default=None, max_length=MAX_NOTE_CHARS)
    reviewer: str | None = Field(default=None, max_length=MAX_NAME_CHARS)
    """Who gives the review. A note alone does not change whose a verdict is."""
    version: str = ""
    """That of the review which this one replaces, so that nobody's is lost. Empty for a post's first review."""


class RemovalRequest(_Request):
    kind: Literal["posts", "pages", "fact-checks"]
    names: list[Annotated[str, Field(max_length=2**16)]] = Field(min_length=1, max_length=MAX_POSTS)
    """Ids or URLs."""
    dry_run: bool = False
    """Only say what would go."""


class Removal(BaseModel):
    """What `xpose_ray.remove` gives."""

    items: dict[str, str]
    rows: dict[str, int]
    files: int
    indexes: int
    outdated_posts: int
    derived: list[str]


class CheckedPost(BaseModel):
    """What `xpose_ray.check` gives for a post."""

    model_config = ConfigDict(extra="allow")

    post_id: str
    text: str
    verdict: str
    probability: float | None
    finding: str | None = None
    finding_reason: str | None = None
    confidence: float | None = None
    photo: str | None = None
    second_reading: str | None = None
    image_text: str | None = None
    image_origin: str | None = None
    search_links: dict[str, str]
    excerpts: list[dict[str, Any]]
    facts: list[dict[str, Any]]
    problems: list[str]


class Checked(BaseModel):
    posts: list[CheckedPost]


class JobState(Checked):
    id: str
    status: Literal["waiting", "running", "done", "failed"]
    step: str | None
    done: int
    total: int
    error: str | None


class Review(BaseModel):
    verdict: str | None
    note: str | None
    reviewer: str | None
    version: str


class ListedPost(BaseModel):
    post_id: str
    text: str | None
    posted_at: str | None
    finding: str | None
    verdict: str | None
    probability: float | None
    is_outdated: bool
    review: Review


class StoredPost(ListedPost):
    finding_reason: str | None
    confidence: float | None
    photo: str | None
    excerpts: list[dict[str, Any]]
    facts: list[dict[str, Any]]


class Listing(BaseModel):
    posts: list[ListedPost]
    total: int
    pages: int


class Health(BaseModel):
    checks_posts: bool
    problem: str | None
    waiting_posts: int
    is_being_written: bool


class Refusal(BaseModel):
    error: str
