"""Image text: one unit for each image of a post."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from statistics import mode

import regex

from xpose_ray.common.clip_frames import FRAMES_LEFT_OUT, frame_of, is_animated
from xpose_ray.engine.stage import Stage, grouped
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_text import ImageTextSettings
from xpose_ray.evidence.image_text.tesseract import SCRIPTS, how_to_install, installed_packs
from xpose_ray.text.key_terms import FUNCTION_WORDS
from xpose_ray.text.terms import terms
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when images should be read again.
OCR_VERSION = 3
# Fewer words in a photograph are a sign or a watermark, and no statement.
MIN_STATEMENT_TERMS = 5
_LOOK_ALIKES = str.maketrans("il0", "11o")
_FULL_STOP = regex.compile(r"(?<!\.)\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*$")
_UNREAD_FRAMES = "Watch the clip or animation, and type any other words as the post's text."


def words_in_images(post: Row) -> str:
    """What its images state. A clip counts as one, and a post with no text of its own has even a few words."""
    named = zip(post.get("images") or (), post.get("image_sources") or (), strict=False)
    clips = {blob: frame.clip for blob, source in named if (frame := frame_of(source))}
    # The rows come in the order of the post's images, which for a clip is that of time.
    rows = [row | {"of": clips.get(row.get("image"), place)} for place, row in enumerate(post["image_texts"])]
    read = dict.fromkeys(_as_one_text(frames) for frames in grouped(rows, "of").values())
    return "\n\n".join(text for text in read if len(terms(text)) >= MIN_STATEMENT_TERMS or not post["text"])


def _as_one_text(frames: Sequence[Row]) -> str:
    """A caption is stated once for as long as it stays, and a sentence runs on from one frame to the next."""
    if len(frames) == 1:
        return str(frames[0]["text"])
    shown = [[{"looks": _looks(text), "text": text} for text in _paragraphs(frame)] for frame in frames]
    readings = grouped(list(chain(*shown)), "looks")
    looks = [[each["looks"] for each in own] for own in shown]
    new = [each for before, own in pairwise([[], *looks]) for each in own if each not in before]
    # A banner that is on every frame would otherwise part the halves of a sentence.
    new.sort(key=lambda each: not all(each in own for own in looks))
    texts = [mode(reading["text"] for reading in readings[each]) for each in new]
    return texts[0] + "".join((" " if _runs_on(before, text) else "\n\n") + text for before, text in pairwise(texts))


def _paragraphs(frame: Row) -> list[str]:
    stated = [line for line in (frame.get("all_text") or "").splitlines() if line in frame["text"]]
    return stated if " ".join(stated) == frame["text"] else [frame["text"]]


def _looks(text: str) -> str:
    """Readings are the same only if they differ in letters that OCR confuses, since one word can reverse the sense."""
    return " ".join(terms(text)).translate(_LOOK_ALIKES)


def _runs_on(before: str, text: str) -> bool:
    """Many captions have no full stop, so a capital also begins a sentence, unless the last one is plainly open."""
    is_open = before.endswith((",", ":", "...", "…")) or FUNCTION_WORDS.intersection(terms(before)[-1:])
    return not _FULL_STOP.search(before) and bool(is_open or not text[0].isupper() or text.isupper())


def statement(post: Row) -> str:
    """Its own text, and then what its images state."""
    return "\n\n".join(filter(None, [post["text"], words_in_images(post)]))


class ImageTextStage(Stage):
    name = "image_text"
    writes = ("image_texts",)

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, context.settings[ImageTextSettings])
        # Images are read again once a pack is installed.
        self._packs = installed_packs() if self.enabled else {}
        self.recipe = digest(self.name, OCR_VERSION, self._packs)
        self.summary = f"RapidOCR, and Tesseract for {', '.join(self._packs)}" if self._packs else "RapidOCR"

    def units_for(self, post: Row) -> list[Unit]:
        return [self.unit(post["post_id"], [post["post_id"], blob], blob) for blob in post["images"]]

    def load(self) -> None:
        from xpose_ray.evidence.image_text.ocr import kept_ocr

        if missing := [script for script, _ in self._packs.items() - installed_packs().items()]:
            raise SetupError(f"A worker lacks what the machine that began the job has. {how_to_install(missing)}")
        self._ocr = kept_ocr(math.ceil(self.pool.cpus))

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        read = {blob: self._read(self.archive.read_blob(blob)) for blob in {unit.task for unit in units}}
        return [self._outcome(unit, *read[unit.task]) for unit in units]

    def _read(self, image: bytes) -> tuple[str, str, list[ItemError]]:
        """Unread text is a problem and no failure, so that the post is still judged by what could be read."""
        text, all_text, has_unread_text = self._ocr.read(image, self._packs)
        errors = [self._why_unread()] if has_unread_text else []
        if FRAMES_LEFT_OUT in image or is_animated(image):
            errors.append(ItemError("frames_not_read", _UNREAD_FRAMES))
        return text, all_text, errors

    def _outcome(self, unit: Unit, text: str, all_text: str, errors: list[ItemError]) -> Outcome:
        if not text:
            return Outcome("empty", errors[0].reason if errors else "no_words", errors=errors)
        row = {"post_id": unit.item_id, "image": unit.task, "text": text, "all_text": all_text}
        return Outcome("ok", rows={"image_texts": [row]}, errors=errors)

    def _why_unread(self) -> ItemError:
        if missing := [script for script in SCRIPTS if script not in self._packs]:
            return ItemError("words_need_tesseract_packs", how_to_install(missing))
        return ItemError("words_not_legible", "If they are unclear or in another script, type them as the post's text.")
