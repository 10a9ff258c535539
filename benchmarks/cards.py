"""Draws a sentence as a card, of the kind that is shared as a picture. It needs the Noto fonts."""

import csv
import io
import random
import subprocess
import textwrap
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

SENTENCES = Path(__file__).parent / "data" / "card_sentences.csv"
# The reader's thresholds were chosen on `dev`, which shares no sentence and no font with `test`.
FONTS: dict[str, dict[str, tuple[str, ...]]] = {
    "dev": {
        "cyrillic": ("DejaVu Sans", "DejaVu Serif:bold"),
        "arabic": ("DejaVu Sans", "Noto Naskh Arabic:bold"),
        "korean": ("Noto Sans CJK KR:bold", "Noto Serif CJK KR"),
        "devanagari": ("Noto Sans Devanagari:bold", "Noto Serif Devanagari"),
        "vietnamese": ("DejaVu Sans", "DejaVu Serif:bold"),
    },
    "test": {
        "cyrillic": ("Noto Sans", "Noto Sans:bold", "Noto Serif"),
        "arabic": ("Noto Sans Arabic", "Noto Sans Arabic:bold", "Noto Naskh Arabic"),
        "korean": ("Noto Sans CJK KR", "Noto Serif CJK KR:bold"),
        "devanagari": ("Noto Sans Devanagari", "Noto Serif Devanagari:bold"),
        "vietnamese": ("Noto Sans", "Noto Sans:bold", "Noto Serif"),
    },
}
COLOURS = (("black", "white"), ("white", "#15202b"), ("white", "#b71c1c"), ("#222222", "#ffe082"), ("yellow", "navy"))


def font(pattern: str, size_px: int) -> ImageFont.FreeTypeFont:
    command = ["fc-match", "--format=%{family}\n%{file}\n%{index}", pattern]
    family, file, index = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    if pattern.partition(":")[0] not in family:
        raise FileNotFoundError(f"There is no font {pattern}. Install fonts-noto-core and fonts-noto-cjk.")
    return ImageFont.truetype(file, size_px, int(index))


def card(text: str, typeface: ImageFont.FreeTypeFont, ink: str = "black", ground: str = "white") -> Image.Image:
    image = Image.new("RGB", (900, 500), ground)
    lines = textwrap.fill(text, int(len(text) * 700 / typeface.getlength(text)))
    ImageDraw.Draw(image).text((450, 250), lines, ink, typeface, "mm", spacing=typeface.size / 2, align="center")
    return image


def cards(split: str, copies: int) -> Iterator[tuple[str, str, bytes]]:
    """The script, the sentence and a JPEG of it. Each copy has a font, size and colours of its own."""
    chance = random.Random(split)
    with SENTENCES.open(encoding="utf-8") as file:
        sentences = [row for row in csv.DictReader(file) if row["split"] == split]
    for row in sentences * copies:
        typeface = font(chance.choice(FONTS[split][row["script"]]), chance.randint(26, 56))
        image = card(row["text"], typeface, *chance.choice(COLOURS))
        image.save(data := io.BytesIO(), "JPEG", quality=chance.randint(60, 90))
        yield row["script"], row["text"], data.getvalue()
