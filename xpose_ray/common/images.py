"""Reads an image as a viewer would show it, and hashes its looks."""

import io
import struct
import threading
import warnings
from contextlib import nullcontext, suppress

from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from pillow_heif import register_heif_opener

from xpose_ray.errors import ItemError

MIN_SIDE_PX = 8
MAX_PIXELS = 210_000_000
MAX_ASPECT_RATIO = 200
# A larger image is decoded by one thread at a time, and shrunk to this before any copy of it is made.
LARGE_PIXELS = 30_000_000
# Two copies of a photo may have perceptual hashes that differ in this many bits.
MAX_HASH_BITS = 12
# Pillow would hand EPS to Ghostscript, so formats are named.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, ArithmeticError, struct.error)
_decoding_large = threading.Lock()

register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Photoshop can leave many megabytes of editing history in a PNG.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def load_image(data: bytes, at_least_px: int | None = None, on_contrast: bool = False) -> Image.Image:
    """Upright sRGB on white; of an animation or a stereo pair, the first picture.

    A JPEG may be decoded at reduced size, down to `at_least_px` on its shorter side. With `on_contrast`, what is
    transparent is white, black or grey, whichever hides the least of what is drawn.
    """
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        size = f"{image.width}x{image.height} pixels"
        if min(image.size) < MIN_SIDE_PX:
            raise ItemError("image_too_small", size)
        if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_ASPECT_RATIO * min(image.size):
            raise ItemError("image_too_large", size)
        if at_least_px:
            image.draft(None, (at_least_px, at_least_px))
        with _decoding_large if image.width * image.height > LARGE_PIXELS else nullcontext():
            image = _decoded(image)
        # Viewers also show an image whose metadata is broken.
        with suppress(*_DAMAGE):
            ImageOps.exif_transpose(image, in_place=True)
        shown = _in_opaque_srgb(image, on_contrast)
    except Image.DecompressionBombError as error:
        raise ItemError("image_too_large", str(error)) from error
    except Image.UnidentifiedImageError as error:
        raise ItemError("image_unreadable", f"not one of {', '.join(FORMATS)}") from error
    except _DAMAGE as error:
        raise ItemError("image_unreadable", str(error)) from error
    # Or whoever saves it again would apply the profile twice.
    shown.info = {}
    return shown


def perceptual_hash(data: bytes) -> str | None:
    """64 bits as hex, or None for a blank image, which would match every other blank one."""
    import imagehash

    image = load_image(data, at_least_px=256).convert("L")
    return None if len(image.getcolors(1) or ()) == 1 else str(imagehash.phash(image))


def _decoded(image: Image.Image) -> Image.Image:
    image.load()
    if (scale := (LARGE_PIXELS / (image.width * image.height)) ** 0.5) >= 1:
        return image
    # Any smoother filter first makes a full copy of an image that has a palette or transparency.
    smaller = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.NEAREST)
    image.close()
    return smaller


def _in_opaque_srgb(image: Image.Image, on_contrast: bool) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode == "F":
        image = image.point(lambda level: level * 255).convert("L")
    elif image.mode.startswith("I"):
        image = image.convert("I").point(lambda level: level / 257).convert("L")
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("L" if image.mode == "LA" else "RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    image = image.convert("RGB")
    if not alpha:
        return image
    level = 255
    if on_contrast:
        drawn = image.convert("L").histogram(alpha)
        level = min((255, 0, 128), key=lambda ground: sum(drawn[max(ground - 60, 0) : ground + 60]))
    return Image.composite(image, Image.new("RGB", image.size, (level,) * 3), alpha)
