"""Reads an image as a viewer would show it, and hashes its looks."""

import io

from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from xpose_ray.errors import ItemError

MIN_SIDE_PX = 8
MAX_PIXELS = 210_000_000
MAX_ASPECT_RATIO = 200
# Pillow would hand EPS to Ghostscript, so formats are named.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")

register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def load_image(data: bytes, at_least_px: int | None = None) -> Image.Image:
    """Upright sRGB on white. A JPEG may be decoded at reduced size, down to `at_least_px` on its shorter side."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        size = f"{image.width}x{image.height} pixels"
        if min(image.size) < MIN_SIDE_PX:
            raise ItemError("image_too_small", size)
        if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_ASPECT_RATIO * min(image.size):
            raise ItemError("image_too_large", size)
        if at_least_px:
            image.draft(None, (at_least_px, at_least_px))
        return _to_srgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError as error:
        raise ItemError("image_too_large", str(error)) from error
    except Image.UnidentifiedImageError as error:
        raise ItemError("image_unreadable", f"not one of {', '.join(FORMATS)}") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise ItemError("image_unreadable", str(error)) from error


def perceptual_hash(data: bytes) -> str | None:
    """64 bits as hex, or None for a blank image, which would match every other blank one."""
    import imagehash

    image = load_image(data, at_least_px=256).convert("L")
    return None if len(image.getcolors(1) or ()) == 1 else str(imagehash.phash(image))


def hash_distance(one: str, other: str) -> int:
    """How many bits differ between two perceptual hashes."""
    return (int(one, 16) ^ int(other, 16)).bit_count()


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda level: level / 257).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK"):
        try:
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        except ImageCms.PyCMSError:
            pass  # Viewers also show an image whose profile is broken.
    return image.convert("RGB")
