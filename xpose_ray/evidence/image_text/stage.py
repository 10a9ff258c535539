"""Image text: one unit for each image of a post."""

import math
from collections.abc import Sequence

from xpose_ray.common.images import load_image
from xpose_ray.engine.stage import Group, Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_text import ImageTextSettings
from xpose_ray.text.terms import terms
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit

# Part of the recipe: raise it when images should be read again.
OCR_VERSION = 1
# Fewer words in a photograph are a sign or a watermark, and no statement.
MIN_STATEMENT_TERMS = 5


def words_in_images(group: Group) -> dict[str, str]:
    """By post id, what its images state. A post with no text of its own has even a few words."""
    read = group.rows("image_text", "image_texts", ["text"])
    return {
        post["post_id"]: "\n\n".join(
            row["text"]
            for row in read[post["post_id"]]
            if len(terms(row["text"])) >= MIN_STATEMENT_TERMS or not post["text"]
        )
        for post in group.posts
    }


def statements(group: Group) -> dict[str, str]:
    """By post id, its own text and then what its images state."""
    in_images = words_in_images(group)
    return {p["post_id"]: "\n\n".join(filter(None, [p["text"], in_images[p["post_id"]]])) for p in group.posts}


class ImageTextStage(Stage):
    name = "image_text"
    seconds_per_post = 0.9

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, context.settings[ImageTextSettings])
        self.recipe = digest(self.name, OCR_VERSION)
        self.summary = "RapidOCR"

    def plan(self, group: Group) -> Plan:
        return {
            post["post_id"]: [self.unit(post["post_id"], [post["post_id"], blob], blob) for blob in post["images"]]
            for post in group.posts
        }

    def load(self) -> None:
        from xpose_ray.evidence.image_text.ocr import kept_ocr

        self._ocr = kept_ocr(math.ceil(self.pool.cpus))

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        from xpose_ray.evidence.image_text.ocr import MAX_SIDE_PX

        read = {
            blob: self._ocr.read(load_image(self.workspace.read_blob(blob), MAX_SIDE_PX))
            for blob in {unit.task for unit in units}
        }
        return [
            Outcome.ok(image_texts=[{"post_id": unit.item_id, "image": unit.task, "text": read[unit.task]}])
            if read[unit.task]
            else Outcome.empty("no_words")
            for unit in units
        ]
