import io

import pytest
from PIL import Image

from xpose_ray.images import load_image


def saved(image, format, **options):
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (saved(Image.new("RGBA", (16, 16), (0, 0, 0, 0)), "PNG"), (255, 255, 255)),
        (saved(Image.new("I;16", (16, 16), 128 * 257), "PNG"), (128, 128, 128)),
        (saved(Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (saved(Image.new("RGB", (16, 16), (0, 0, 255)), "HEIF"), (0, 0, 255)),
    ],
    ids=["transparent", "16-bit", "cmyk", "heic"],
)
def test_an_image_has_the_colours_that_a_viewer_shows(data, colour):
    assert load_image(data).getpixel((8, 8)) == pytest.approx(colour, abs=3)


def test_a_phones_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert load_image(saved(Image.new("RGB", (32, 16)), "JPEG", exif=exif)).size == (16, 32)
