"""Tesseract, for the scripts that RapidOCR's model lacks. It is a program of its own, and may not be installed."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import regex
from PIL import Image, ImageOps

from xpose_ray.errors import ItemError

TIMEOUT_S = 120
MARGIN_PX = 10


class Word(NamedTuple):
    text: str
    confidence: float
    left: float
    """As a share of the line's width."""
    right: float


class Script(NamedTuple):
    letters: str
    """A pattern for the letters that only this script has."""
    packs: tuple[str, ...]
    """Tesseract's names for the packs that read it, the best first. A script's pack reads all of its languages."""
    debian_package: str


SCRIPTS = {
    "Cyrillic": Script(r"\p{Cyrillic}", ("Cyrillic", "rus", "ukr"), "tesseract-ocr-script-cyrl"),
    "Arabic": Script(r"\p{Arabic}", ("Arabic", "ara", "fas"), "tesseract-ocr-script-arab"),
    "Devanagari": Script(r"\p{Devanagari}", ("Devanagari", "hin"), "tesseract-ocr-script-deva"),
    "Korean": Script(r"\p{Hangul}", ("kor", "Hangul"), "tesseract-ocr-kor"),
    "Vietnamese": Script(r"(?i)[ăđơư\u1ea0-\u1ef9]", ("Vietnamese", "vie"), "tesseract-ocr-script-viet"),
}


def installed_packs() -> dict[str, str]:
    """The pack to use for each script that this machine can read."""
    if not shutil.which("tesseract"):
        return {}
    listed = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True, timeout=TIMEOUT_S)
    # Except on Debian, the scripts' packs are in a folder.
    names = {regex.sub(r"^script[/\\]", "", name): name for name in listed.stdout.splitlines()}
    found = {script: [names[pack] for pack in own.packs if pack in names] for script, own in SCRIPTS.items()}
    chosen = {script: packs[0] for script, packs in found.items() if packs}
    # Alone, a Cyrillic pack spells a Latin name in the letters that look most like it.
    if "Cyrillic" in chosen and "eng" in names:
        chosen["Cyrillic"] += "+eng"
    return chosen


def how_to_install(scripts: Sequence[str]) -> str:
    packages = " ".join(SCRIPTS[script].debian_package for script in scripts)
    return f"To read {', '.join(scripts)}, install Tesseract and its packs: apt-get install tesseract-ocr {packages}"


def read_lines(images: Sequence[Image.Image], pack: str) -> list[tuple[str, list[Word]]]:
    """The text and the words of each image, which is one dark line on a light ground."""
    first, *others = (ImageOps.expand(image, MARGIN_PX, "white") for image in images)
    options = ["-l", pack, "--psm", "7", "-c", "tessedit_do_invert=0"]
    options += ["-c", "tessedit_create_txt=1", "-c", "tessedit_create_tsv=1"]
    # Korean otherwise gets a space after most syllables. Arabic would lose some of its spaces.
    options += ["-c", f"preserve_interword_spaces={int(pack.endswith(SCRIPTS['Korean'].packs))}"]
    with tempfile.TemporaryDirectory(prefix="xpose-ocr-") as folder:
        first.save(pages := Path(folder, "lines.tif"), save_all=True, append_images=others)
        command, one_thread = ["tesseract", str(pages), f"{folder}/read", *options], {"OMP_THREAD_LIMIT": "1"}
        try:
            subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_S, env=os.environ | one_thread)
        except subprocess.SubprocessError as error:
            raise ItemError("tesseract_failed", f"with the pack {pack}: {error}", retryable=True) from error
        texts, table = (Path(folder, f"read.{kind}").read_text("utf-8") for kind in ("txt", "tsv"))
    texts, table = (regex.sub("[\u200e\u200f]", "", each) for each in (texts, table))
    words: list[list[Word]] = [[] for _ in images]
    for _, page, *_, left, _, width, _, confidence, word in (row.split("\t") for row in table.split("\n")[1:] if row):
        if word.strip():
            start, end = ((int(left) - MARGIN_PX + x) / images[int(page) - 1].width for x in (0, int(width)))
            words[int(page) - 1].append(Word(word.strip(), float(confidence) / 100, start, end))
    return [(" ".join(text.split()), own) for text, own in zip(texts.split("\f"), words, strict=False)]
