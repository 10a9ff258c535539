"""A table's current rows as one file."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.commands.runners import runner_for
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.datasets.described_vectors import described_vectors
from xpose_ray.errors import SetupError
from xpose_ray.evidence.embeddings.own_vectors import Embedder, deferred_posts
from xpose_ray.evidence.texts import EVIDENCE, EVIDENCE_SCHEMA
from xpose_ray.reviewing.results import claim_reviews_of, export_results
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.parts import retry_if_compacted
from xpose_ray.workspace.table_files import table_suffix, write_rows, writing_whole
from xpose_ray.workspace.workspace import Workspace

BATCH_ROWS = 8192


@waits_for_store
@retry_if_compacted
def export(workspace: Workspace, table: str, file: str | Path, encoder: str | None = None) -> int:
    """Writes the file or object whole or leaves it as it was, and returns the number of rows."""
    if encoder and table != "embeddings":
        raise SetupError("--encoder is only for `export embeddings`.")
    if table == "results":
        return export_results(workspace, file)
    if table == "claim-reviews":
        return _export_claim_reviews(workspace, file)
    suffix, sizes = table_suffix(file), []
    query, schema, tables = _selection(workspace, table, encoder)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in workspace.stream(query, BATCH_ROWS, **tables):
            sizes.append(len(batch))
            yield batch.cast(schema)

    if suffix == ".parquet":
        with writing_whole(file) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:
            for batch in batches():
                writer.write_batch(batch)
    else:
        write_rows(file, schema.names, (row for batch in batches() for row in batch.to_pylist()))
    return sum(sizes)


def _selection(workspace: Workspace, table: str, encoder: str | None) -> tuple[str, pa.Schema, dict[str, pa.Table]]:
    """A query, the schema of its rows, and the tables that it needs beside the workspace's."""
    if table == "evidence":
        return EVIDENCE, EVIDENCE_SCHEMA, {}
    if table == "embeddings":
        _embed_deferred(workspace)
        return described_vectors(workspace, encoder)
    schema = workspace.schema(table)
    return f"FROM {table} ORDER BY {'commit_id, position' if 'position' in schema.names else 'commit_id'}", schema, {}


def _embed_deferred(workspace: Workspace) -> None:
    if posts := len(deferred_posts(workspace)):
        config = load_config(None, (), workspace.manifest.settings, ["encoder"])
        with ExitStack() as cleanup:
            Embedder(runner_for(posts, config.run, cleanup), Progress()).embed_deferred(workspace, config)


def _export_claim_reviews(workspace: Workspace, file: str | Path) -> int:
    if Path(str(file).partition("?")[0]).suffix.lower() not in (".json", ".jsonld"):
        raise SetupError("ClaimReview is JSON-LD. Name a file that ends in .json or .jsonld.")
    with writing_whole(file) as draft:
        draft.write_text(json.dumps(reviews := claim_reviews_of(workspace), indent=2), encoding="utf-8")
    return len(reviews)
