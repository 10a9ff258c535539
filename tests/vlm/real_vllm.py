"""A build with the real vLLM engine in its Ray actors. Only `make test-vllm` runs this file.

SmolVLM invents facts and cannot choose sentences, so these tests check the form of its answers and not their sense.
"""

import pytest

import xpose_ray
from tests.helpers import DEMO, NO_FINDINGS, rows, table_files, write_csv
from tests.ray_head import RayHead
from tests.vlm.vllm_setup import ENGINE_ARGS, ENGINE_POOL, ENVIRONMENT

POSTS = {
    "bridge": ("The new Marrowby Bridge opened to traffic today.", DEMO / "images" / "bridge.jpg"),
    "whale": ("A purple whale has washed up on Gullhaven beach.", DEMO / "images" / "whale.jpg"),
    "tram": ("From January a tram ticket in Vellmark will cost 40 crowns.", ""),
}
PAGES = {
    "bridge": "The Marrowby Bridge opened on Saturday. It took four years to build. Buses will use it from June.",
    "whale": "No whale has been found at Gullhaven. The picture shows a sculpture. It was made for a festival.",
    "tram": "A tram ticket in Vellmark will cost 4.40 crowns from January. The council voted on Monday.",
}
SMOLVLM = {
    "backend": "vllm",
    "max_image_side_px": 512,
    "image_tokens": 128,
    "processor_kwargs": {"do_image_splitting": False},
    "engine_args": ENGINE_ARGS,
}
SETTINGS = NO_FINDINGS | {
    "claims.enabled": True,
    "claims.vlm": SMOLVLM,
    "claims.pool": ENGINE_POOL,
    "excerpts.selector": "vlm",
    "excerpts.vlm": SMOLVLM,
    "excerpts.pool": ENGINE_POOL,
    "embeddings.enabled": False,
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    workspace = folder / "workspace"
    posts = [(post_id, *post) for post_id, post in POSTS.items()]
    pages = [(post_id, f"https://news.example/{post_id}", text) for post_id, text in PAGES.items()]
    xpose_ray.import_data("posts", write_csv(folder / "posts.csv", ("id", "text", "image"), *posts), workspace)
    xpose_ray.import_data("pages", write_csv(folder / "pages.csv", ("post_id", "url", "text"), *pages), workspace)
    with RayHead(folder, ENVIRONMENT):
        xpose_ray.build(workspace, overrides=SETTINGS)
        yield workspace


def test_posts_with_and_without_an_image_get_a_claim_and_a_query(built):
    assert {post["post_id"]: len(post["images"]) for post in rows("posts", built)} == {
        "bridge": 1,
        "whale": 1,
        "tram": 0,
    }
    claims = rows("claims", built)
    assert {claim["post_id"] for claim in claims} == POSTS.keys()
    assert all(claim["claim"] and claim["queries"] for claim in claims)
    assert len({claim["claim"] for claim in claims}) == len(POSTS)


def test_each_page_is_quoted_word_for_word_or_found_irrelevant(built):
    endings = [(row["status"], row["reason"]) for row in rows("outcomes", built) if row["stage"] == "excerpts"]
    assert len(endings) == len(PAGES) and set(endings) <= {("ok", None), ("empty", "nothing_relevant")}
    quotes = rows("excerpts", built)
    assert len(quotes) == endings.count(("ok", None))
    for quote in quotes:
        assert quote["text"] == " ".join(PAGES[quote["post_id"]][s["start"] : s["end"]] for s in quote["spans"])


def test_nothing_is_left_for_a_second_build(built):
    before = table_files(built)
    assert xpose_ray.status(built)["unfinished_posts"] == 0
    xpose_ray.build(built, overrides=SETTINGS)
    assert table_files(built) == before
