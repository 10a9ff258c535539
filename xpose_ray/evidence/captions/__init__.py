"""What a page says of one of its images (MR2, section 3.3.1)."""

from pydantic import NonNegativeInt

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.settings import StageSettings


class CaptionsSettings(StageSettings):
    """The title of each page that a post's image found, and what the page says of that image."""

    max_image_downloads: NonNegativeInt = 6
    """How many of a downloaded page's images are compared with the post's, when no address leads to a caption."""


STAGE = Declaration(
    title="Reading captions",
    settings={"captions": CaptionsSettings},
    is_in_build=lambda settings: settings[CaptionsSettings].enabled,
)
