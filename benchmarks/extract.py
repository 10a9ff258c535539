"""Extracts real pages with their dates, against datatrove and plain Ray Data: python -m benchmarks.extract"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from trafilatura.utils import decode_file

from benchmarks.black_box.product import RELEASE, checked_out
from benchmarks.dates import DEFAULT_FOLDER
from benchmarks.peers.running import require_long_enough, run_job

PEERS = ("ray_data", "datatrove")
_EXTRACT_ONE_FILE = """
import json, sys, pyarrow.parquet as pq
from xpose_ray.web.extract import extract_article
rows = pq.read_table(sys.argv[1]).to_pylist()
pages = {row["url"]: extract_article(row["html"].encode(), row["url"]) for row in rows}
print(json.dumps({url: [page.text, page.dates.published_at and page.dates.published_at.timestamp()]
    for url, page in pages.items() if not page.dropped}))"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parser.add_argument("--copies", type=int, default=20, help="of each page; each copy is one Parquet file")
    arguments = parser.parse_args()
    labels = json.loads((arguments.folder / "eval_mediacloud_2020.json").read_text(encoding="utf-8"))
    # As text, since datatrove takes no bytes.
    pages = [
        decode_file(gzip.decompress((arguments.folder / f"html/{x['file']}.gz").read_bytes())) for x in labels.values()
    ]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (source := folder / "crawl").mkdir()
        for copy in range(arguments.copies):
            crawl = pa.table({"url": list(labels), "html": [f"{html}<!-- copy {copy} -->" for html in pages]})
            pq.write_table(crawl, source / f"{copy}.parquet")
        seconds, outputs = {}, {}
        for tool in (*PEERS, "ours"):
            command: list[object] = ["benchmarks.peers.extraction", tool, source, out := folder / tool]
            seconds[tool], outputs[tool] = run_job(tool, command, out, folder).whole_s, pq.read_table(out).to_pylist()
        script = [sys.executable, "-c", _EXTRACT_ONE_FILE, str(source / "0.parquet")]
        released = json.loads(subprocess.check_output(script, cwd=checked_out(RELEASE, folder)))

    require_long_enough(baseline_s := min(seconds[peer] for peer in PEERS))
    ours = {row["url"]: row for row in outputs["ours"]}
    times = {url: row["published_at"] and row["published_at"].timestamp() for url, row in ours.items()}
    figures = {
        "speedup": round(baseline_s / seconds["ours"], 2),
        "speedup_over_ray_data": round(seconds["ray_data"] / seconds["ours"], 2),
        "pages_per_s": {tool: round(len(pages) * arguments.copies / own, 1) for tool, own in seconds.items()},
        "pages_with_text": {tool: sum(bool(row["text"]) for row in rows) for tool, rows in outputs.items()},
        "articles_of_release": len(released),
        "with_the_same_text": sum(ours[url]["text"] == text for url, (text, _) in released.items()),
        "with_the_same_date": sum(times[url] == time for url, (_, time) in released.items()),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
