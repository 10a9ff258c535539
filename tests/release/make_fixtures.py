"""Made `format-1/`, once, as `python -m tests.release.make_fixtures tests/release/format-1`.

Users have such folders, so it is never made again. A release with a new format adds a folder beside it.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import xpose_ray
from tests.cluster.objects import upload
from tests.cluster.s3_server import BUCKET, S3Server
from tests.helpers import DEMO, SCHEMAS
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.pipelines.cluster import ray_session
from xpose_ray.reviewing.reviews import Reviews

MODELS = {"toy": {"detector.trent.width": 8, "detector.trent.heads": 2}, "plus": {"detector.name": "trent-plus"}}


def import_from_a_bucket(workspace):
    """A post records the file that it came from, which would otherwise be a path of the maker's machine."""
    with S3Server() as server:
        os.environ.update(server.environment)
        files = upload(DEMO, f"s3://{BUCKET}/demo")
        xpose_ray.import_data("posts", f"{files}/posts.csv", workspace)
        xpose_ray.import_data("pages", f"{files}/pages", workspace)


def make(folder):
    workspace = folder / "workspace"
    import_from_a_bucket(workspace)
    with ray_session():
        xpose_ray.build(workspace, overrides={"claims.reply_scale": 0.1})
        for name, overrides in MODELS.items():
            xpose_ray.train(workspace, name=name, overrides=overrides)
            xpose_ray.evaluate(workspace, model=name)
    shutil.rmtree(workspace / "reports")
    verdicts = xpose_ray.read("verdicts", workspace).to_pylist()
    flood = next(verdict for verdict in verdicts if verdict["post_id"] == "flood")
    Reviews(open_workspace(workspace)).save(flood, {"verdict": "misleading", "note": "The photo is from 2019."}, flood)

    expected = {
        "tables": {table: len(xpose_ray.read(table, workspace)) for table in SCHEMAS},
        "probabilities": {model: {} for model in MODELS},
    }
    for row in verdicts:
        expected["probabilities"][row["model"]][row["post_id"]] = row["probability"]
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
