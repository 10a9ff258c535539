"""One job that extracts a Parquet crawl with its dates: python -m benchmarks.peers.extraction TOOL IN OUT"""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks.peers.embedding import read_on_ray


def _options() -> dict[str, Any]:
    """The quick search for dates, which takes less time than trafilatura's default."""
    from trafilatura.settings import set_date_params

    return {"with_metadata": True, "date_extraction_params": set_date_params(extensive=False)}


def ray_data(source: str, out: str) -> None:
    def extract(row: dict[str, Any]) -> dict[str, Any]:
        from trafilatura import bare_extraction

        page = bare_extraction(row["html"], url=row["url"], include_comments=False, **_options())
        return row | {name: getattr(page, name, None) or "" for name in ("text", "title", "date")}

    read_on_ray(source).map(extract).drop_columns(["html"]).write_parquet(out)


def datatrove(source: str, out: str) -> None:
    """Its extractor gives one string, so that is JSON, which a second step takes apart."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.extractors import Trafilatura
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.writers import ParquetWriter

    def unpacked(documents: Iterable[Any], rank: int = 0, world_size: int = 1) -> Iterator[Any]:
        for document in documents:
            page = json.loads(document.text)
            document.text, document.metadata = page["text"], {name: page[name] or "" for name in ("title", "date")}
            yield document

    # Its default of dropping repeated passages would drop the benchmark's copies.
    extractor = Trafilatura(deduplicate=False, timeout=30, output_format="json", **_options())
    writer = ParquetWriter(out, adapter=lambda _, page: {"url": page.id, "text": page.text, **page.metadata})
    steps = [ParquetReader(source, text_key="html", id_key="url"), extractor, unpacked, writer]
    LocalPipelineExecutor(steps, tasks=os.cpu_count(), logging_dir="logs").run()


def ours(source: str, out: str) -> None:
    import xpose_ray.data as xd

    xd.extract(read_on_ray(source)).drop_columns(["html"]).write_parquet(out)


if __name__ == "__main__":
    {job.__name__: job for job in (ray_data, datatrove, ours)}[sys.argv[1]](*sys.argv[2:])
