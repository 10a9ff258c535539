"""Reads the words in a post's images, which are then searched for and judged with the post's own."""

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.settings import Pool, StageSettings
from xpose_ray.workspace.schemas import Table, texts


class ImageTextSettings(StageSettings):
    """The words in a post's images, read by OCR."""

    pool: Pool = Pool(batch_size=16)


STAGE = Declaration(
    title="Reading the images' words",
    settings={"image_text": ImageTextSettings},
    tables={
        "image_texts": Table(
            "What one of a post's images states, and all that was read in it",
            texts("post_id", "image", "text", "all_text"),
        )
    },
    is_in_build=lambda settings: settings[ImageTextSettings].enabled,
    columns={
        "image_text": """SELECT post_id, string_agg(text, chr(10) ORDER BY place) FROM (
            SELECT post_id, read.text, min(list_position(images, image)) AS place
            FROM image_texts AS read JOIN posts USING (post_id) GROUP BY ALL) GROUP BY ALL"""
    },
)
