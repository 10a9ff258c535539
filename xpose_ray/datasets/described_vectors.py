"""One encoder's stored vectors, each beside the post, and the text or image, that it is of."""

import logging

import pyarrow as pa

from xpose_ray.common.model_pins import StoredPins
from xpose_ray.config.loading import config_from
from xpose_ray.encoders.towers import resolve_encoder
from xpose_ray.errors import SetupError
from xpose_ray.evidence.texts import EVIDENCE_TEXTS
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.schemas import texts

DESCRIPTION = texts("post_id", "label", "split", "role", "text", "image", "page_id")

_EVIDENCE = "".join(
    f"UNION SELECT post_id, '{role}', 'text', sha256(text), text, NULL, page_id FROM ({EVIDENCE_TEXTS[form]})"
    for form, role in {"excerpts": "excerpt", "summaries": "summary", "articles": "article"}.items()
)
# The vectors that came with a data set go by their post's id.
_DESCRIBED = f"""
    SELECT post_id, label, split, role, things.text, image, page_id, all_embeddings.* FROM (
        SELECT post_id, 'post_text' AS role, 'text' AS modality, unnest([sha256(text), sha256(post_id)]) AS content_id,
            text, NULL::VARCHAR AS image, NULL::VARCHAR AS page_id FROM posts
        UNION SELECT post_id, 'post_image', 'image', unnest(images), NULL, unnest(images), NULL FROM posts
        UNION SELECT post_id, 'post_image', 'image', sha256(post_id), NULL, images[1], NULL FROM posts
        UNION SELECT post_id, 'found_image', 'image', image, NULL, image, page_id FROM visual_evidence
        {_EVIDENCE}
    ) AS things JOIN all_embeddings USING (modality, content_id) JOIN recipes USING (recipe) JOIN posts USING (post_id)
    QUALIFY row_number() OVER (PARTITION BY post_id, role, content_id, page_id ORDER BY preference) = 1
    ORDER BY post_id, role, page_id, content_id"""
_WIDTHS = "SELECT recipe, any_value(len(vector)) AS width FROM all_embeddings GROUP BY recipe"


def described_vectors(workspace: Workspace, encoder: str | None) -> tuple[str, pa.Schema, dict[str, pa.Table]]:
    """A query, its schema and its tables. `encoder` is a name or a part of one. The default embeds posts' text."""
    widths = {row["recipe"]: row["width"] for row in workspace.query(_WIDTHS).to_pylist()}
    known = workspace.manifest.towers
    # One name can stand for several revisions and scalings. The settings' own comes first, and then the newest.
    towers = {recipe: known[recipe] for recipe in (*_in_use(workspace), *reversed(known)) if recipe in widths}
    names = list(dict.fromkeys(tower.encoder for tower in towers.values()))
    if not names:
        raise SetupError(f"{workspace.location} has no vectors. Run `xpose embed` first.")
    matching = [name for name in names if name == encoder] or [n for n in names if (encoder or "").lower() in n.lower()]
    if encoder and len(matching) != 1:
        raise SetupError(f"--encoder {encoder} must name one of: {', '.join(names)}.")
    if not encoder and len(names) > 1:
        logging.getLogger(__name__).warning("Exporting %s. --encoder also takes: %s.", names[0], ", ".join(names[1:]))
    first = next(tower for tower in towers.values() if tower.encoder == matching[0])
    recipes = [r for r, tower in towers.items() if (tower.space, tower.unit_length) == (first.space, first.unit_length)]
    stored = workspace.schema("embeddings")
    vector = pa.field("vector", pa.list_(pa.float32(), widths[recipes[0]]))
    schema = pa.schema([*DESCRIPTION.items(), *stored.set(stored.get_field_index("vector"), vector)])
    return _DESCRIBED, schema, {"recipes": pa.table({"recipe": recipes, "preference": range(len(recipes))})}


def _in_use(workspace: Workspace) -> list[str]:
    manifest = workspace.manifest
    if not manifest.settings:
        return []
    settings = config_from(manifest.settings).encoder
    encoder = resolve_encoder(settings, StoredPins(manifest.revisions), manifest.imported_towers)
    return [tower.recipe for tower in encoder.roles.values() if tower.recipe in manifest.towers]
