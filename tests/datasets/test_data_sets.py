"""The public data sets import to their published counts."""

from collections import Counter

import numpy as np
import pytest

import xpose_ray
from tests.helpers import NO_MODELS, build_inline, rows
from xpose_ray import SetupError
from xpose_ray.config import load_config
from xpose_ray.datasets.splits import assign_splits
from xpose_ray.evidence.stages import open_workspace


def test_x_pose_imports_to_the_papers_counts_and_says_what_it_lacks(shared_data, workspace):
    xpose_ray.import_data("xpose", shared_data / "xpose", workspace)
    posts = rows("posts", workspace)
    assert Counter(post["split"] for post in posts) == {"train": 4588, "validation": 559, "test": 557}
    assert Counter(post["label"] for post in posts) == {"factually_correct": 2881, "miscaptioned": 2823}
    assert next(post["source_id"] for post in posts if post["post_id"] == "fa3923") == "1882784279559827641"

    def at_least(split, thresholds):
        return [sum(post["split"] == split and post["helpfulness"] >= least for post in posts) for least in thresholds]

    assert at_least("test", range(10, 100, 10)) == [494, 475, 448, 402, 362, 315, 269, 200, 120]
    assert at_least("train", (80, 90)) == [1765, 1015]
    by_time = assign_splits(posts, load_config("xpose", ["data.split=chronological"]).data)
    assert Counter(by_time.values()) == {"train": 4563, "validation": 570, "test": 571}

    timing = open_workspace(workspace).query(
        """SELECT sign(published_at::DATE - posted_at::DATE) AS later
        FROM excerpts JOIN pages USING (page_id) JOIN posts USING (post_id)"""
    )
    assert Counter(timing["later"].to_pylist()) == {-1: 9449, 0: 1704, 1: 10669, None: 404}
    for command in (xpose_ray.build, xpose_ray.train):
        with pytest.raises(SetupError, match=r"no post text, images or excerpts.*stefpapad/X-POSE"):
            command(workspace)


def test_verite_brings_its_groups_results_and_vectors(shared_data, workspace):
    xpose_ray.import_data("verite", shared_data / "verite", workspace)
    posts = rows("posts", workspace)
    assert Counter(post["label"] for post in posts) == {"true": 338, "miscaptioned": 338, "out-of-context": 325}
    assert len({post["group_id"] for post in posts}) == 338
    searched = {(hit["post_id"], hit["query"]) for hit in rows("recorded_hits", workspace) if hit["route"] == "text"}
    assert searched <= {(post["post_id"], post["text"]) for post in posts}
    vectors = rows("embeddings", workspace, "vector")
    assert len(vectors) == 2002
    assert np.array_equal(vectors[0], np.load(shared_data / "verite" / "VERITE_clip_text_embeddings_ViTL14.npy")[0])


def test_mediaeval_is_grouped_by_event(shared_data, workspace):
    xpose_ray.import_data("mediaeval", shared_data / "mediaeval", workspace)
    posts = rows("posts", workspace, "label", "group_id", "posted_at", "images")
    assert Counter(post["label"] for post in posts) == {"fake": 9404, "real": 6225}
    assert Counter(post["group_id"] for post in posts)["sandy"] == 10222
    assert all(post["posted_at"] for post in posts)
    assert sum(bool(post["images"]) for post in posts) == 13763


def test_the_private_files_keep_the_votes_and_dates_and_need_their_excerpts(stand_in, workspace):
    xpose_ray.import_data("xpose", stand_in, workspace)
    xpose_ray.import_data("xpose", list(stand_in.glob("*_INTERNAL.csv")), workspace)
    assert all(rows("posts", workspace, "helpfulness"))
    assert all(rows("pages", workspace, "published_at"))
    with pytest.raises(xpose_ray.InputError, match="minicpm_excerpts_testing_INTERNAL"):
        xpose_ray.import_data("xpose", stand_in / "xpose_testing_INTERNAL.csv", workspace)


def test_the_public_files_do_not_wipe_the_private_ones(stand_in, workspace, tmp_path):
    xpose_ray.import_data("xpose", stand_in, workspace)
    (tmp_path / "xpose_testing.csv").write_text("uniqueID,class\np072,miscaptioned\n")
    before = rows("excerpts", workspace)
    xpose_ray.import_data("xpose", tmp_path / "xpose_testing.csv", workspace)
    assert rows("excerpts", workspace) == before
    assert {(row["kind"], row["spans"]) for row in before} == {("imported", None)}
    report = build_inline(workspace, NO_MODELS | {"claims.enabled": True, "claims.vlm.model": "./never-looked-for"})
    assert report.stages["claims"] == {("skipped", "evidence_imported"): 72}
