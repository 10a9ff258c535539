"""Made each stored folder beside it, once, as `python -m tests.release.make_fixtures tests/release/NAME`.

Users have such folders, so none is ever made again. A release with a new format adds a folder beside them.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import xpose_ray
from tests.cluster.objects import upload
from tests.cluster.s3_server import BUCKET, S3Server
from tests.helpers import DEMO, FINDINGS, SCHEMAS, SMALL_INFERENCE_MODEL, build_inline, on_endpoint, rows, write_csv
from tests.release.live_services import CHAT_KEY_VARIABLE, live_services, subject
from tests.vlm.chat_server import default_reply, failure
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.pipelines.cluster import ray_session
from xpose_ray.reviewing.reviews import Reviews

MODELS = {"toy": {"detector.trent.width": 8, "detector.trent.heads": 2}, "plus": {"detector.name": "trent-plus"}}
FACT_CHECKS = [
    ["url", "claim", "rating", "publisher", "date"],
    [
        "https://checks.example/purple-whale",
        "A purple whale of a species unknown to science washed up on Gullhaven beach.",
        "False",
        "Ostrevia Checks",
        "2025-07-22",
    ],
    [
        "https://checks.example/tram-fares",
        "Tram fares in Vellmark are going to double next year.",
        "Half true",
        "Ostrevia Checks",
        "2025-09-30",
    ],
    [
        "https://checks.example/glass-eels",
        "Glass eels have returned to the river Ombra after fifty years.",
        "True",
        "The Dunmere Ledger",
        "2025-04-11",
    ],
]
SELECTIONS_BEFORE_THE_STOP = 4


def import_from_a_bucket(workspace, sources, **tables):
    """A post records the file that it came from, which would otherwise be a path of the maker's machine.

    `sources` names a file or folder for each format, among the demo's and the CSV files made from `tables`.
    """
    with S3Server() as server, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(server.environment)
        folder = shutil.copytree(DEMO, Path(scratch, "demo"))
        for name, records in tables.items():
            write_csv(folder / f"{name}.csv", *records)
        files = upload(folder, f"s3://{BUCKET}/demo")
        for format, source in sources.items():
            xpose_ray.import_data(format, f"{files}/{source}", workspace)


def build_train_and_review(workspace, models, overrides=()):
    with ray_session():
        xpose_ray.build(workspace, overrides=overrides)
        for name, own in models.items():
            xpose_ray.train(workspace, name=name, overrides=own)
            xpose_ray.evaluate(workspace, model=name)
    shutil.rmtree(workspace / "reports")
    verdicts = rows("verdicts", workspace)
    flood = next(verdict for verdict in verdicts if verdict["post_id"] == "flood")
    Reviews(open_workspace(workspace)).save(flood, {"verdict": "misleading", "note": "The photo is from 2019."}, flood)

    probabilities = {model: {} for model in models}
    for row in verdicts:
        probabilities[row["model"]][row["post_id"]] = row["probability"]
    return {"tables": row_counts(workspace), "probabilities": probabilities}


def row_counts(workspace):
    return {table: len(xpose_ray.read(table, workspace)) for table in SCHEMAS}


def make_first(workspace):
    import_from_a_bucket(workspace, {"posts": "posts.csv", "pages": "pages"})
    return build_train_and_review(workspace, MODELS, {"claims.reply_scale": 0.1})


def make_with_findings(workspace):
    sources = {"posts": "posts.csv", "pages": "pages", "fact-checks": "checks.csv"}
    import_from_a_bucket(workspace, sources, checks=FACT_CHECKS)
    expected = build_train_and_review(workspace, {"default": {}})
    return expected | {"findings": {row["post_id"]: row["finding"] for row in rows("findings", workspace)}}


def make_half_built(workspace):
    """The endpoint's account runs out of credit part of the way through the excerpts."""
    posts = [
        ["id", "text", "image", "posted_at"],
        ["flood", "The Tarn dam burst this morning.", "images/flood.jpg", "2025-03-14"],
        ["bridge", "The new Marrowby Bridge opened to traffic today.", "images/bridge.jpg", "2025-05-03"],
        ["tram", "A tram ticket in Vellmark will cost 40 crowns.", "images/tram.jpg", "2025-10-02"],
    ]
    import_from_a_bucket(workspace, {"posts": "three.csv"}, three=posts)
    answered = []

    def reply(seen):
        if sum(step == "selection" for step, *_ in answered) == SELECTIONS_BEFORE_THE_STOP:
            return failure(402, "No credit")
        answered.append(subject(seen))
        return default_reply(seen)

    with live_services() as live, pytest.raises(xpose_ray.SetupError, match="no credit"):
        live.chat.reply = reply
        settings = on_endpoint(live.chat, "claims", "excerpts") | live.addresses | FINDINGS
        for stage in ("claims", "excerpts"):
            settings |= {f"{stage}.vlm.api_key_env": CHAT_KEY_VARIABLE, f"{stage}.vlm.million_tokens_usd": 1}
        settings |= {
            "search.text_providers": ["serper"],
            "search.image_providers": ["vision"],
            "fetch": {"allow_private_addresses": True, "host_gap_s": 0},
            # Each reply is then stored as it comes, so the stop loses none.
            "excerpts.pool.batch_size": 1,
            "stances.english.model": SMALL_INFERENCE_MODEL,
            "stances.multilingual.model": SMALL_INFERENCE_MODEL,
            "embeddings.enabled": False,
            "spending.cap_usd": 1,
        }
        build_inline(workspace, settings)
    return {
        "tables": row_counts(workspace),
        "spent_usd": xpose_ray.status(workspace)["spent_usd"],
        "downloaded": sorted(set(live.site.paths) - {"/robots.txt"}),
        "answered": sorted(answered),
    }


MAKERS = {"format-1": make_first, "format-1-findings": make_with_findings, "half-built": make_half_built}

if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    expected = MAKERS[folder.name](folder / "workspace")
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
