"""Examples as Parquet rows, for training data that is streamed because it outgrows memory."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.datasets.assembly import EVIDENCE_ROLES
from xpose_ray.datasets.examples import Examples, VisualEvidence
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
        table = to_rows(chunk.with_top_images(trial.detector), chunk.top_slots(trial.detector))
        pq.write_table(table, sink, compression="none", use_dictionary=False)
        store.write(f"{folder}/{number}.parquet", sink.getvalue())
        paths.append(store.path(f"{folder}/{number}.parquet"))
    return paths


def to_rows(examples: Examples, slots: np.ndarray) -> pa.Table:
    """Vectors are float32 bytes; a route's evidence is its vectors one after another."""
    own = {name: [vector.tobytes() for vector in getattr(examples, name)] for name in _OWN_VECTORS}
    evidence = {
        name: [examples.evidence[post[post >= 0]].tobytes() for post in slots[:, route]]
        for route, name in enumerate(EVIDENCE_ROLES)
    }
    if visual := examples.visual:
        own["visual"] = [vectors.tobytes() for vectors in visual.vectors]
        own["visual_comparable"] = [visual.comparable_with_texts] * len(examples)
    if examples.content is not None:
        own |= {_CONTENT + name: examples.content[name] for name in examples.content.column_names}
    cues = [examples.cues[post[post >= 0]].tobytes() for post in slots]
    return pa.table({**own, **evidence, "cues": cues, **{name: getattr(examples, name) for name in _SCALARS}})


def from_rows(rows: pa.Table, widths: Widths) -> Examples:
    def floats(cells: list[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(cells), np.float32)

    by_post = zip(*(rows[name].to_pylist() for name in EVIDENCE_ROLES), strict=True)
    cells = [cell for routes in by_post for cell in routes]
    counts = np.array([len(cell) // (4 * widths.evidence) for cell in cells])
    places = np.arange(counts.max())
    slots = np.where(places < counts[:, None], (np.cumsum(counts) - counts)[:, None] + places, -1)
    visual = None
    if "visual" in rows.column_names:
        vectors = floats(rows["visual"].to_pylist()).reshape(len(rows), -1, widths.image)
        visual = VisualEvidence(vectors, rows["visual_comparable"][0].as_py())
    content = {name.removeprefix(_CONTENT): rows[name] for name in rows.column_names if name.startswith(_CONTENT)}
    return Examples(
        **{name: floats(rows[name].to_pylist()).reshape(len(rows), -1) for name in _OWN_VECTORS},
        **{name: rows[name].to_numpy() for name in _SCALARS},
        evidence=floats(cells).reshape(-1, widths.evidence),
        cues=floats(rows["cues"].to_pylist()).reshape(-1, len(CUES)),
        slots=slots.reshape(len(rows), 2, len(places)).astype(np.int32),
        visual=visual,
        content=pa.table(content) if content else None,
    )
