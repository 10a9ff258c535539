"""Vectors of the posts' texts and images, and of their evidence."""

import pyarrow as pa

from xpose_ray.encoders.settings import EncoderSettings
from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.declaration import Declaration, Needs
from xpose_ray.settings import StageSettings
from xpose_ray.workspace.current import committed
from xpose_ray.workspace.schemas import FLAG, Table, texts

# Every encoder's vectors stay, side by side, for as long as their content is in use.
_IN_USE = """
    FROM all_embeddings WHERE key IN (SELECT key FROM outcomes) OR content_id IN (
        SELECT unnest(list_append(images, sha256(text))) FROM posts UNION SELECT sha256(text) FROM excerpts
        UNION SELECT image FROM visual_evidence)"""


class EmbeddingsSettings(StageSettings):
    """Whether and where texts and images are embedded. `encoder` says by which models."""


def _needs(settings: AllSettings) -> Needs:
    encoder = settings[EncoderSettings]
    models = encoder.models() | {"post_text": encoder.post_text, "evidence": encoder.evidence}
    return {
        f"encoder.{name}": model for name, model in models.items() if model and settings[EmbeddingsSettings].enabled
    }


STAGE = Declaration(
    title="Embedding",
    settings={"encoder": EncoderSettings, "embeddings": EmbeddingsSettings},
    tables={
        "embeddings": Table(
            "A vector. `recipe` tells one set from another",
            texts("content_id", "modality", "encoder") | {"unit_length": FLAG, "vector": pa.list_(pa.float32())},
            {"content_id": "the text's SHA-256, or the image's blob; a data set's own vectors hash the `post_id`"},
            views={"all_embeddings": committed("embeddings", "latest_outcomes"), "embeddings": _IN_USE},
            found_by=("content_id",),
        )
    },
    needs=_needs,
)
