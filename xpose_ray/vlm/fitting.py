"""Making a post's images and text fit a model's context."""

from bisect import bisect_right
from collections.abc import Sequence

from PIL import Image

from xpose_ray.errors import ItemError
from xpose_ray.vlm.base import Vlm
from xpose_ray.vlm.settings import VlmSettings

# The chat template's own tokens, the reply's form, and the few that differ when texts counted apart are joined.
_TEMPLATE_TOKENS = 208
# Bounds the work of counting a huge text; real text averages far fewer.
_MAX_CHARS_PER_TOKEN = 16
# Image processors divide a picture into patches, and some refuse one that is thinner than a patch.
_MIN_IMAGE_SIDE_PX = 32


def fit_images(images: Sequence[Image.Image], settings: VlmSettings) -> list[Image.Image]:
    """The images that the model is to see, in RGB and scaled down. Raises ItemError for one that cannot be decoded."""
    try:
        return [_fit_image(image, settings.max_image_side_px) for image in images[: settings.max_images]]
    except (OSError, ValueError) as error:
        raise ItemError("vlm_bad_image", str(error)) from error


def _fit_image(image: Image.Image, max_side_px: int) -> Image.Image:
    if image.has_transparency_data:
        # Dropping the alpha channel would leave black text on black.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    scale = min(1.0, max_side_px / max(*image.size, 1))
    width, height = (max(_MIN_IMAGE_SIDE_PX, round(side * scale)) for side in image.size)
    return image.convert("RGB").resize((width, height))


def spare_tokens(vlm: Vlm, text: str, image_count: int, reply_tokens: int) -> int:
    """What the context has left after a text, its images and the reply; negative if they do not fit."""
    used = vlm.count_tokens([text])[0] + image_count * vlm.settings.image_tokens + reply_tokens + _TEMPLATE_TOKENS
    return vlm.settings.context_tokens - used


def cut_to_tokens(vlm: Vlm, text: str, budget: int) -> str:
    """The beginning of a text, as much as fits the budget."""
    text = text[: max(budget, 0) * _MAX_CHARS_PER_TOKEN]
    if vlm.count_tokens([text])[0] <= budget:
        return text
    return text[: bisect_right(range(1, len(text)), budget, key=lambda end: vlm.count_tokens([text[:end]])[0])]
