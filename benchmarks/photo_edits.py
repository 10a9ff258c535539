"""Seeded edits of a photo, as people make them, and frames that unrelated pictures share."""

import io
import random
from collections.abc import Callable, Sequence

from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

WORDS = """people city water police today never school minister money storm video truth border night crowd vote bridge
    price doctors fire army market children river secret report million closed found again""".split()  # noqa: SIM905

Edit = Callable[[Image.Image, random.Random, Sequence[Image.Image]], Image.Image]


def words(chance: random.Random, count: int) -> str:
    return " ".join(chance.choices(WORDS, k=count))


def crop(photo: Image.Image, chance: random.Random, _: Sequence[Image.Image]) -> Image.Image:
    width, height = (round(side * chance.uniform(0.5, 0.85)) for side in photo.size)
    left, top = chance.randint(0, photo.width - width), chance.randint(0, photo.height - height)
    return photo.crop((left, top, left + width, top + height))


def caption(photo: Image.Image, chance: random.Random, _: Sequence[Image.Image]) -> Image.Image:
    """Words over its top and bottom, half of the time on a bar that hides what is behind."""
    image, has_bar = ImageOps.contain(photo, (800, 800)), chance.random() < 0.5
    draw, size = ImageDraw.Draw(image), image.width // 16
    for y in (size, image.height - size):
        if has_bar:
            draw.rectangle((0, y - size, image.width, y + size), "black")
        font, text = ImageFont.load_default(size), words(chance, 4).upper()
        draw.text((image.width / 2, y), text, "white", font, "mm", stroke_width=2, stroke_fill="black")
    return image


def screenshot(photo: Image.Image | None, chance: random.Random, _: Sequence[Image.Image] = ()) -> Image.Image:
    """A post on a phone. Every one has the same bars, avatar and buttons."""
    image = Image.new("RGB", (600, 1000), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(26)
    draw.rectangle((0, 0, 600, 80), "#1d6fd1")
    draw.text((20, 25), "9:41      Post      Search      Settings", "white", font)
    draw.ellipse((20, 100, 90, 170), "#c0392b")
    draw.text((105, 120), "Daily Reader @reader", "black", font)
    for line in range(3 if photo else 9):
        draw.text((20, 190 + 38 * line), words(chance, 6), "black", font)
    if photo:
        image.paste(ImageOps.contain(photo, (560, 520)), (20, 330))
    draw.text((20, 880), "Reply     Repost     Like     Bookmark     Share", "#444444", font)
    draw.rectangle((0, 930, 600, 1000), "#222222")
    draw.text((20, 950), "Home     Explore     Alerts     Messages", "white", font)
    return image


def mirror(photo: Image.Image, chance: random.Random, _: Sequence[Image.Image]) -> Image.Image:
    return ImageOps.mirror(photo)


def faded(photo: Image.Image, chance: random.Random, _: Sequence[Image.Image]) -> Image.Image:
    for enhancer, low, high in (("Color", 0, 0.5), ("Contrast", 0.4, 0.7), ("Brightness", 1, 1.3)):
        photo = getattr(ImageEnhance, enhancer)(photo).enhance(chance.uniform(low, high))
    return ImageOps.contain(photo, (400, 400))


def collage(photo: Image.Image, chance: random.Random, others: Sequence[Image.Image]) -> Image.Image:
    """Beside one other photo, or among three."""
    tiles = [photo, *chance.sample(others, chance.choice((1, 3)))]
    chance.shuffle(tiles)
    image = Image.new("RGB", (1000, 200 * len(tiles)))
    for number, tile in enumerate(tiles):
        image.paste(ImageOps.fit(tile, (500, 400)), (500 * (number % 2), 400 * (number // 2)))
    return image


def banner(photo: Image.Image, chance: random.Random, logo: Image.Image) -> Image.Image:
    """A news channel's picture, with its logo and a headline."""
    image = ImageOps.fit(photo, (800, 450))
    image.paste(ImageOps.fit(logo, (130, 110)), (650, 20))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 320, 800, 450), "#b00000")
    draw.text((20, 328), "BREAKING NEWS  LIVE  CHANNEL SEVEN", "yellow", ImageFont.load_default(38))
    draw.text((20, 385), words(chance, 5), "white", ImageFont.load_default(36))
    return image


def template(chance: random.Random, panels: Sequence[Image.Image]) -> Image.Image:
    """A meme whose two pictures are always the same, each beside words of its own."""
    image = Image.new("RGB", (800, 800), "white")
    for number, panel in enumerate(panels):
        image.paste(ImageOps.fit(panel, (400, 400)), (0, 400 * number))
        text = "\n".join(words(chance, 2) for _ in range(3))
        ImageDraw.Draw(image).text((420, 400 * number + 120), text, "black", ImageFont.load_default(42))
    return image


def as_shared(image: Image.Image, chance: random.Random) -> bytes:
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=chance.randint(50, 90))
    return jpeg.getvalue()


EDITS: dict[str, Edit] = {edit.__name__: edit for edit in (crop, caption, screenshot, mirror, faded, collage)}
