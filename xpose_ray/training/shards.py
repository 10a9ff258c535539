"""Examples as Parquet rows, for training data that is streamed because it outgrows memory."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.datasets.examples import Examples, slots_in_order
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.detectors.inputs import CUES, Widths
from xpose_ray.training.trials import Trial

POSTS_PER_SHARD = 2048
_OWN_VECTORS = ("text", "image", "text_query", "image_query")
_SCALARS = ("has_image", "text_image_cosine", "labels")
_CONTENT = "content_"


def write_shards(posts: PostSet, trial: Trial, folder: str) -> list[str]:
    """Writes the training posts in a seeded random order, so that shuffling files and a small buffer mix them well."""
    store, paths = posts.workspace.store, []
    rows = np.random.default_rng(trial.train.seed).permutation(posts.rows["train"]).tolist()
    for number, chunk in enumerate(posts.chunks(rows, POSTS_PER_SHARD)):
        sink = pa.BufferOutputStream()
        pq.write_table(to_rows(chunk.seen_by(trial.detector)), sink, compression="none", use_dictionary=False)
        store.write(f"{folder}/{number}.parquet", sink.getvalue())
        paths.append(store.path(f"{folder}/{number}.parquet"))
    return paths


def to_rows(examples: Examples) -> pa.Table:
    """Vectors are float32 bytes. A post's items lie one after another, with their `counts` for each route."""
    items = [own[own >= 0] for own in examples.slots]
    vectors = {name: getattr(examples, name) for name in _OWN_VECTORS}
    vectors |= {name: [getattr(examples, name)[own] for own in items] for name in ("evidence", "cues")}
    columns = {name: getattr(examples, name) for name in _SCALARS}
    columns["counts"] = (examples.slots >= 0).sum(axis=2).tolist()
    if examples.visual is not None:
        vectors["visual"], columns["comparable"] = examples.visual, [examples.visual_comparable_with_texts] * len(items)
    if examples.content is not None:
        columns |= {_CONTENT + name: examples.content[name] for name in examples.content.column_names}
    return pa.table(columns | {name: [own.tobytes() for own in of_posts] for name, of_posts in vectors.items()})


def from_rows(rows: pa.Table, widths: Widths) -> Examples:
    def floats(name: str, *shape: int) -> np.ndarray:
        return np.frombuffer(b"".join(rows[name].to_pylist()), np.float32).reshape(shape)

    has_visual = "visual" in rows.column_names
    content = {name.removeprefix(_CONTENT): rows[name] for name in rows.column_names if name.startswith(_CONTENT)}
    return Examples(
        **{name: floats(name, len(rows), -1) for name in _OWN_VECTORS},
        **{name: rows[name].to_numpy() for name in _SCALARS},
        evidence=floats("evidence", -1, widths.evidence),
        cues=floats("cues", -1, len(CUES)),
        slots=slots_in_order(np.array(rows["counts"].to_pylist())),
        visual=floats("visual", len(rows), -1, widths.image) if has_visual else None,
        visual_comparable_with_texts=has_visual and rows["comparable"][0].as_py(),
        content=pa.table(content) if content else None,
    )
