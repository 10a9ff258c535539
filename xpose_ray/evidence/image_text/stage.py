"""Image text: one unit for each image of a post."""

import math
from collections.abc import Sequence
from statistics import mode

from xpose_ray.common.clip_frames import has_clip
from xpose_ray.engine.stage import Plan, Stage, grouped
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_text import ImageTextSettings
from xpose_ray.evidence.image_text.tesseract import SCRIPTS, how_to_install, installed_packs
from xpose_ray.text.duplicates import text_groups
from xpose_ray.text.terms import terms
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when images should be read again.
OCR_VERSION = 2
# Fewer words in a photograph are a sign or a watermark, and no statement.
MIN_STATEMENT_TERMS = 5


def words_in_images(post: Row) -> str:
    """What its images state. A post with no text of its own has even a few words."""
    read = [row["text"] for row in post["image_texts"]]
    # A clip's caption is on every frame, and may be read a little differently on some.
    groups = text_groups(read).tolist() if has_clip(post.get("image_sources")) else read
    alike = grouped([{"group": group, "text": text} for group, text in zip(groups, read, strict=True)], "group")
    read = [mode(row["text"] for row in rows) for rows in alike.values()]
    return "\n\n".join(text for text in read if len(terms(text)) >= MIN_STATEMENT_TERMS or not post["text"])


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

    def plan(self, posts: Sequence[Row]) -> Plan:
        return {
            post["post_id"]: [self.unit(post["post_id"], [post["post_id"], blob], blob) for blob in post["images"]]
            for post in posts
        }

    def load(self) -> None:
        from xpose_ray.evidence.image_text.ocr import kept_ocr

        if missing := [script for script, _ in self._packs.items() - installed_packs().items()]:
            raise SetupError(f"A worker lacks what the machine that began the job has. {how_to_install(missing)}")
        self._ocr = kept_ocr(math.ceil(self.pool.cpus))

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        blobs = {unit.task for unit in units}
        read = {blob: self._ocr.read(self.archive.read_blob(blob), self._packs) for blob in blobs}
        return [self._outcome(unit, *read[unit.task]) for unit in units]

    def _outcome(self, unit: Unit, text: str, all_text: str, has_unread_text: bool) -> Outcome:
        """Unread text is a problem and no failure, so that the post is still judged by what could be read."""
        errors = [self._why_unread()] if has_unread_text else []
        if not text:
            return Outcome("empty", errors[0].reason if errors else "no_words", errors=errors)
        row = {"post_id": unit.item_id, "image": unit.task, "text": text, "all_text": all_text}
        return Outcome("ok", rows={"image_texts": [row]}, errors=errors)

    def _why_unread(self) -> ItemError:
        if missing := [script for script in SCRIPTS if script not in self._packs]:
            return ItemError("words_need_tesseract_packs", how_to_install(missing))
        return ItemError("words_not_legible", "If they are unclear or in another script, type them as the post's text.")
