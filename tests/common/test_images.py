import io
import random
import struct
import zlib

import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from tests.helpers import picture
from xpose_ray.common import images
from xpose_ray.common.images import FORMATS, load_image
from xpose_ray.errors import ItemError

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
ORIENTATION = 0x0112


def saved(image, format, **options):
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


def plain(mode, colour):
    return Image.new(mode, (16, 16), colour)


def red_as_green():
    """sRGB's profile with two primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")


def linear_grey():
    header = bytearray(red_as_green()[:128])
    tags = struct.pack(">I4sII4sII", 2, b"kTRC", 156, 12, b"wtpt", 168, 20) + b"curv" + bytes(8)
    tags += b"XYZ " + bytes(4) + header[68:80]
    header[:4], header[16:20] = struct.pack(">I", 128 + len(tags)), b"GRAY"
    return bytes(header + tags)


def with_history():
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", "<li/>" * 2**20, zip=True)
    return saved(plain("RGB", RED), "PNG", pnginfo=info)


def in_two_frames(format):
    return saved(plain("RGB", RED), format, save_all=True, append_images=[plain("RGB", BLUE)])


SHOWN_AS = {
    **{format: (saved(plain("RGB", BLUE), format), BLUE) for format in FORMATS},
    **{f"two frames of {f}": (in_two_frames(f), RED) for f in ("GIF", "PNG", "WEBP", "AVIF", "TIFF", "MPO", "HEIF")},
    **{f"clear {f}": (saved(plain("RGBA", (0, 0, 0, 0)), f), WHITE) for f in ("PNG", "WEBP", "AVIF", "HEIF", "TIFF")},
    **{f"profile in {f}": (saved(plain("RGB", RED), f, icc_profile=red_as_green()), GREEN) for f in ("JPEG", "HEIF")},
    "profile and palette": (saved(plain("RGB", RED).convert("P"), "PNG", icc_profile=red_as_green()), GREEN),
    "profile and alpha": (saved(plain("RGBA", (*RED, 128)), "PNG", icc_profile=red_as_green()), (127, 255, 127)),
    "grey profile": (saved(plain("L", 55), "PNG", icc_profile=linear_grey()), (128, 128, 128)),
    "broken profile": (saved(plain("RGB", RED), "JPEG", icc_profile=b"nonsense"), RED),
    "broken exif": (saved(plain("RGB", RED), "WEBP", exif=b"Exif\0\0nonsense"), RED),
    "clear palette entry": (saved(plain("P", 0), "GIF", transparency=0), WHITE),
    "grey and alpha": (saved(plain("LA", (0, 128)), "PNG"), (127, 127, 127)),
    "1-bit": (saved(plain("1", 1), "PNG"), WHITE),
    "16-bit": (saved(plain("I;16", 128 * 257), "PNG"), (128, 128, 128)),
    "16-bit big-endian": (saved(Image.frombytes("I;16B", (16, 16), b"\x80\x00" * 256), "TIFF"), (128, 128, 128)),
    "floats": (saved(plain("F", 0.5), "TIFF"), (128, 128, 128)),
    "Lab": (saved(plain("LAB", (255, 128, 128)), "TIFF"), WHITE),
    "CMYK": (saved(plain("CMYK", (0, 255, 255, 0)), "JPEG"), RED),
    "motion photo": (saved(plain("RGB", RED), "JPEG") + b"\0\0\0\x18ftypmp42" + bytes(999), RED),
    "editing history": (with_history(), RED),
}


@pytest.mark.parametrize("kind", SHOWN_AS)
def test_an_image_has_the_colours_that_a_viewer_shows(kind):
    data, colour = SHOWN_AS[kind]
    assert load_image(data).getpixel((8, 8)) == pytest.approx(colour, abs=4)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", [2, 3, 6, 8])
def test_a_phones_rotation_is_applied_once(format, orientation):
    stored = Image.new("RGB", (64, 32), BLUE)
    stored.paste(RED, (0, 0, 32, 16))
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    image = load_image(saved(stored, format, exif=exif.tobytes()))
    size, corner = {2: ((64, 32), (60, 4)), 3: ((64, 32), (60, 28)), 6: ((32, 64), (28, 4)), 8: ((32, 64), (4, 60))}[
        orientation
    ]
    assert image.size == ImageOps.exif_transpose(image).size == size
    assert image.getpixel(corner) == pytest.approx(RED, abs=30)


@pytest.mark.parametrize("size", [(15_000, 14_001), (60_000, 60_000), (10, 2_001)])
def test_too_many_pixels_are_refused_from_the_header(size):
    data = saved(plain("RGB", RED), "PNG")
    header = b"IHDR" + struct.pack(">II", *size) + data[24:29]
    with pytest.raises(ItemError, match="image_too_large"):
        load_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_image_is_read_or_counted(format):
    chance, whole = random.Random(0), picture(format=format)
    for _ in range(30):
        data = bytearray(whole)
        data[chance.randrange(min(len(data), 300))] = chance.randrange(256)
        try:
            assert load_image(bytes(data)).mode == "RGB"
        except ItemError as error:
            assert error.reason.startswith("image_")


@pytest.mark.parametrize("mode", ["1", "P", "RGBA", "I;16", "CMYK"])
def test_a_large_image_is_shrunk_and_looks_the_same(monkeypatch, mode):
    image, file = Image.open(io.BytesIO(picture(size=(400, 200)))), io.BytesIO()
    (image.convert("L") if mode == "I;16" else image).convert(mode, dither=Image.Dither.NONE).save(file, "TIFF")
    whole = load_image(file.getvalue())
    monkeypatch.setattr(images, "LARGE_PIXELS", 200 * 100)
    assert load_image(file.getvalue()) == whole.resize((200, 100), Image.Resampling.NEAREST)
