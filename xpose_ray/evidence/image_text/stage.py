"""Image text: one unit for each image of a post."""

import math
from collections.abc import Sequence

from xpose_ray.common.images import load_image
from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_text import ImageTextSettings
from xpose_ray.text.terms import terms
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when images should be read again.
OCR_VERSION = 1
# Fewer words in a photograph are a sign or a watermark, and no statement.
MIN_STATEMENT_TERMS = 5


def words_in_images(post: Row) -> str:
    """What its images state. A post with no text of its own has even a few words."""
    read = (row["text"] for row in post["image_texts"])
    return "\n\n".join(text for text in read if len(terms(text)) >= MIN_STATEMENT_TERMS or not post["text"])


def statement(post: Row) -> str:
    """Its own text, and then what its images state."""
    return "\n\n".join(filter(None, [post["text"], words_in_images(post)]))


class ImageTextStage(Stage):
    name = "image_text"
    writes = ("image_texts",)

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, context.settings[ImageTextSettings])
        self.recipe = digest(self.name, OCR_VERSION)
        self.summary = "RapidOCR"

    def plan(self, posts: Sequence[Row]) -> Plan:
        return {
            post["post_id"]: [self.unit(post["post_id"], [post["post_id"], blob], blob) for blob in post["images"]]
            for post in posts
        }

    def load(self) -> None:
        from xpose_ray.evidence.image_text.ocr import kept_ocr

        self._ocr = kept_ocr(math.ceil(self.pool.cpus))

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        from xpose_ray.evidence.image_text.ocr import MAX_SIDE_PX

        read = {
            blob: self._ocr.read(load_image(self.archive.read_blob(blob), MAX_SIDE_PX))
            for blob in {unit.task for unit in units}
        }
        return [
            Outcome.ok(image_texts=[{"post_id": unit.item_id, "image": unit.task, "text": read[unit.task]}])
            if read[unit.task]
            else Outcome.empty("no_words")
            for unit in units
        ]
