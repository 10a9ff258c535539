"""Vectors that wait for a detector, and their export."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import xpose_ray
from tests.helpers import DEMO, build_inline, import_demo, rows
from xpose_ray import SetupError
from xpose_ray.workspace.keys import content_id

pytestmark = pytest.mark.usefixtures("without_ray")


def checked(workspace):
    import_demo(workspace)
    return xpose_ray.check(DEMO / "posts.csv", workspace, quiet=True)


def test_check_leaves_the_vectors_to_a_build_and_then_keeps_them(workspace):
    checked(workspace)
    assert rows("excerpts", workspace) and not rows("embeddings", workspace)
    assert not xpose_ray.status(workspace)["unfinished_posts"]

    build_inline(workspace)
    planned = sorted(rows("outcomes", workspace, "key"))
    assert {content_id(text) for text in rows("posts", workspace, "text")} <= {
        *rows("embeddings", workspace, "content_id")
    }
    checked(workspace)
    assert sorted(rows("outcomes", workspace, "key")) == planned


def test_an_export_after_check_has_every_vector_and_clean_leaves_them(workspace, tmp_path):
    checked(workspace)
    xpose_ray.export("embeddings", tmp_path / "vectors.parquet", workspace)
    texts = {*rows("posts", workspace, "text"), *rows("excerpts", workspace, "text")}
    assert set(pq.read_table(tmp_path / "vectors.parquet")["text"].to_pylist()) == texts
    stored = rows("embeddings", workspace, "key")
    xpose_ray.clean(workspace)
    assert rows("embeddings", workspace, "key") == stored


def test_training_after_check_gets_the_vectors_of_a_build(workspace, tmp_path):
    checked(workspace)
    import_demo(built := tmp_path / "built")
    build_inline(built)
    small = {"detector.name": "trent", "detector.trent.width": 16, "train.epochs": 1}
    assert xpose_ray.train(workspace, overrides=small, quiet=True).card["encoder"]
    ours, theirs = ({row["key"]: row["vector"] for row in rows("embeddings", each)} for each in (workspace, built))
    assert ours.keys() == theirs.keys() and min(np.dot(ours[key], theirs[key]) for key in ours) > 0.999


def test_an_export_has_one_encoders_vectors_with_what_they_are_of(workspace, tmp_path):
    def exported(**choice):
        xpose_ray.export("embeddings", file := tmp_path / "vectors.parquet", workspace, **choice)
        return pq.read_table(file)

    import_demo(workspace)
    build_inline(workspace)
    xpose_ray.embed(workspace, overrides={"encoder.unit_length": False}, quiet=True)
    posts, texts = rows("posts", workspace), exported()
    assert texts["vector"].type == pa.list_(pa.float32(), 384) and set(texts["unit_length"].to_pylist()) == {True}
    assert sorted((r["post_id"], r["role"], r["text"], r["label"]) for r in texts.to_pylist()) == sorted(
        [(post["post_id"], "post_text", post["text"], post["label"]) for post in posts]
        + [
            (post["post_id"], "excerpt", text, post["label"])
            for post in posts
            for _, text in {
                (q["page_id"], q["text"]) for q in rows("excerpts", workspace) if q["post_id"] == post["post_id"]
            }
        ]
    )
    assert all(content_id(row["text"]) == row["content_id"] for row in texts.to_pylist())
    images = exported(encoder="DINO").to_pylist()
    assert {(r["post_id"], r["image"]) for r in images} == {(p["post_id"], b) for p in posts for b in p["images"]}
    assert xpose_ray.export("embeddings", tmp_path / "vectors.csv", workspace) == len(texts)
    with pytest.raises(SetupError, match=r"must name one of: .*MiniLM.*dinov2"):
        exported(encoder="clip")
