"""A small invented data set in the layout of X-POSE's private files, in which only the evidence gives the label."""

import random
import shutil
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest

import xpose_ray
from tests.helpers import build_inline, picture, write_csv

TINY_CLIP = {"architecture": "ViT-S-32-alt", "weights": "random"}
SMALL_TEXT_MODEL = {"model": "sentence-transformers/all-MiniLM-L6-v2"}
SMALL_TRENT = {
    "detector.name": "trent",
    "detector.trent.width": 16,
    "train.epochs": 6,
    "train.batch_size": 8,
    "train.learning_rate": 0.003,
}
SIZES = {"training": 48, "validation": 12, "testing": 12}
FOLDERS = {"training": "train", "validation": "valid", "testing": "test"}
PLACES = ["Quillon", "Marrowby", "Vellmark", "Dunmere", "Gullhaven", "Brumal"]
FINDINGS = {
    "factually_correct": "Officials confirmed the report from {place}.",
    "miscaptioned": "The viral picture is a fake, a hoax made years ago far from {place}.",
}


def write_stand_in(root):
    chance = random.Random(0)
    votes, dates, number = [], [], 0
    (root / "images" / "media").mkdir(parents=True)
    for seed in range(4):
        (root / "images" / "media" / f"{seed}.jpg").write_bytes(picture(seed))
    for split, size in SIZES.items():
        tables = defaultdict(list)
        for index in range(size):
            number += 1
            post_id, label, place = f"p{number:03d}", list(FINDINGS)[index % 2], chance.choice(PLACES)
            posted_at = datetime(2024, 1, 1, 12, tzinfo=UTC) + timedelta(days=chance.randrange(300))
            tweet = 1800000000000000001 + number
            images = ", ".join(f"media/{seed}.jpg" for seed in chance.sample(range(4), 2))
            text = f"Report from {place} today https://t.co/{number}"
            url = f"https://x.com/i/web/status/{tweet}"
            tables["posts"].append([post_id, url, f"{tweet:.14e}", posted_at, number, label, images, text])
            votes.append([number, chance.choice([5, 17, 19, 19]), 2])
            for kind, search, result, days_later in [("t2t", "t1", 0, -9), ("t2t", "t1", 1, 0), ("i2t", "lens", 0, 9)]:
                finding = FINDINGS[label].format(place=place)
                tables["excerpts"].append([post_id, result, kind, finding])
                dates.append([post_id, result, kind, (posted_at + timedelta(days=days_later)).date()])
                _write_article(
                    root, split, post_id, search, result, f"https://news.example/{number}/{search}/{result}", finding
                )
            _write_article(
                root, split, post_id, "t1", 2, f"https://low.example/{number}", f"A wild report from {place}."
            )
            _write_article(root, split, post_id, "t1", 3, f"https://news.example/{number}/other", "Nothing of use.")
        header = [
            "uniqueID",
            "tweetUrl",
            "tweetId",
            "tweetCreatedAt",
            "noteId",
            "class",
            "tweetMediaFiles",
            "tweetText",
        ]
        write_csv(root / f"xpose_{split}_INTERNAL.csv", header, *tables["posts"])
        header = ["id", "article_id", "evidence_type", "article_text"]
        write_csv(root / f"minicpm_excerpts_{split}_INTERNAL.csv", header, *tables["excerpts"])
    write_csv(root / "helpfulness_scores.csv", ["noteId", "HELPFUL", "NOT_HELPFUL"], *votes)
    write_csv(root / "evidence_dates.csv", ["id", "article_id", "evidence_type", "evidenceDate"], *dates)
    (root / "mbfc_low_cred.json").write_text('["low.example"]')
    return root


def _write_article(root, split, post_id, search, result, url, sentence):
    kind = "search_results" if search == "t1" else "reverse_image"
    folder = root / f"{kind}_{FOLDERS[split]}" / post_id / f"{post_id}_{search}"
    folder.mkdir(parents=True, exist_ok=True)
    body = f"<main><p>{sentence}</p><p>The weather stays mild.</p></main>"
    (folder / f"{post_id}_{search}_result_{result}.xml").write_text(f'<doc title="News" source="{url}">{body}</doc>')


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return write_stand_in(tmp_path_factory.mktemp("x-pose"))


@pytest.fixture(scope="session")
def built_once(stand_in, tmp_path_factory):
    """The `xpose` preset, with small models swapped in by setting."""
    location = tmp_path_factory.mktemp("built") / "workspace"
    xpose_ray.import_data("xpose", stand_in, location)
    on_a_cpu = {f"{stage}.pool": {"gpus": 0, "cpus": 1, "replicas": 1} for stage in ("excerpts", "embeddings")}
    build_inline(location, {"encoder.clip": TINY_CLIP, **on_a_cpu, **SMALL_TRENT}, preset="xpose")
    return location


@pytest.fixture
def built(built_once, workspace):
    return shutil.copytree(built_once, workspace)
