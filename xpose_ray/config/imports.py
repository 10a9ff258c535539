"""How users' files are read. A workspace does not remember these."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from xpose_ray.settings import BaseUrl, KeyVariable, Section, Several

IMAGE_WORDS = ("photo", "image", "picture", "screenshot", "foto", "immagin", "bild", "写真", "画像", "图片", "照片")


class NotesSettings(Section):
    """Which posts `import community-notes` takes, and where their text and images come from."""

    disagreements: Literal["leave_out", "most_helpful"] = "leave_out"
    """What becomes of a post with notes of both classes."""
    about_images: bool = False
    """Whether to take only posts with a media note, or a note that has one of `image_words`."""
    image_words: Several[str] = Field(default=IMAGE_WORDS, min_length=1)
    """Looked for in a note outside its links, in any case, and inside longer words too."""
    posts_file: str | None = None
    """A table of the posts' ids, texts and images, in any format that `import posts` reads."""
    x_api: bool = False
    """Whether to buy the remaining posts from the X API, within `spending.cap_usd`."""
    require_photo: bool = True
    """Whether a post that the X API gives without a photo is left out, as in the paper."""
    base_url: BaseUrl = "https://api.x.com"
    """The X API's address up to `/2/tweets`."""
    api_key_env: KeyVariable = "X_BEARER_TOKEN"
    """The name of the environment variable that holds the bearer token."""
    usd_per_post: NonNegativeFloat = 0.005
    """What X bills for each post that it returns."""
    timeout_s: PositiveFloat = 30
    """How long one call may take."""
    max_attempts: PositiveInt = 5
    """How often a call is made while X is busy or down."""


class FactCheckSetSettings(Section):
    """Which fact-checks `import fact-check-set` lists from `search.factcheck`, and how it makes a set of the posts."""

    publishers: Several[str] = ()
    """The sites, such as `snopes.com`, whose claims are listed from the Fact Check API."""
    queries: Several[str] = ()
    """Words that the listed claims match: at each of `publishers`, or with none, at any."""
    max_pages: PositiveInt = 1000
    """The most pages, of up to 100 claims, that one publisher and query get over all runs."""
    list_again: bool = False
    """Whether to list from the first page again, for new and changed fact-checks."""
    ratings_file: str | None = None
    """A table of `rating` and `label`, which adds to the built-in one and overrules it."""
    min_image_side_px: PositiveInt = 100
    """An image with a shorter side is dropped."""
    max_image_aspect_ratio: float = Field(default=4, ge=1)
    """An image whose long side is more than this many times its short side is dropped."""
    min_event_similarity: float = Field(default=0.15, gt=0, le=1)
    """The TF-IDF cosine with an event's earlier posts at which a post joins it. Lower makes larger events."""


class ImportSettings(Section):
    columns: dict[str, str] = Field(default_factory=dict)
    """The file's name for any of our columns, as in `imports.columns.text=body`."""
    encoding: str | None = None
    """A text file's encoding; null detects it."""
    sheet: str | None = None
    """The sheet of a workbook; null means the one that has the needed columns."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February; null tells from the other dates, or stops."""
    misleading: Several[str] | None = None
    """The labels that mean "misleading"; null goes by well-known names such as `fake`."""
    replace: bool = False
    """Whether a post may replace a different one that has its id."""
    withdraw_missing: bool = False
    """Whether to hide stored posts or replies that came from this file and are missing from it."""
    dry_run: bool = False
    """Whether to report the paid calls that `community-notes` still needs, and import nothing."""
    notes: NotesSettings = NotesSettings()
    fact_check_set: FactCheckSetSettings = FactCheckSetSettings()
