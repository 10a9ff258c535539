import json

import numpy as np
import pytest

import xpose_ray
from tests.helpers import on_endpoint, rows
from tests.stand_in import SMALL_TEXT_MODEL
from tests.vlm.chat_server import default_reply
from xpose_ray.config.loading import ablations

pytestmark = pytest.mark.usefixtures("without_ray")


def test_embed_adds_a_second_encoder_and_changes_nothing_else(built):
    before, manifest = rows("embeddings", built, "key"), json.loads((built / "manifest.json").read_text())
    xpose_ray.embed(built, overrides={"encoder.post_text": SMALL_TEXT_MODEL}, quiet=True)
    after = rows("embeddings", built, "key", "encoder")
    assert [row["key"] for row in after if row["encoder"] != SMALL_TEXT_MODEL["model"]] == before
    assert len(after) - len(before) == 72 + 12
    changed = json.loads((built / "manifest.json").read_text())
    assert (changed["settings"], changed["bases"]) == (manifest["settings"], manifest["bases"])


@pytest.mark.slow
def test_the_stand_in_gives_table_2_figure_3_and_all_sixteen_ablations(built, chat):
    small = {
        "tune.space": {"detector": {"m": [3]}, "train": {"learning_rate": [0.003]}},
        "evaluate.m_values": [0, 1, 3],
    }
    report = xpose_ray.evaluate(built, overrides=small | {"evaluate.seeds": [0, 1]}, quiet=True)
    assert [(row["split"], row["past_only"]) for row in report["rows"]] == [
        ("given", False),
        ("given", True),
        ("chronological", True),
    ]
    test = report["rows"][0]["test"]
    assert test["interval"]["macro_f1"][0] <= test["macro_f1"] == np.mean(test["macro_f1_by_seed"])
    assert {"80", "90"} <= report["rows"][0]["by_helpfulness"].keys()
    by_m = {row["m"]: row["test"]["macro_f1"] for row in report["by_m"]}
    assert by_m[0] < 75 < 90 <= by_m[3]
    assert {file.name for file in (built / "reports").iterdir()} == {
        "report.md",
        "report.json",
        "helpfulness.png",
        "evidence_amount.png",
        "coverage.png",
        "reliability.png",
        "training_loss.png",
        "validation_score.png",
    }

    chat.reply = lambda seen: (
        {"summary": seen.tagged("page")[:60]} if "summary" in seen.schema["properties"] else default_reply(seen)
    )
    swapped = {
        "02-full-articles": {"encoder.evidence": SMALL_TEXT_MODEL | {"pooling": "mean", "max_tokens": 256}},
        "04-text-encoder": {"encoder.post_text.model": "intfloat/e5-small-v2"},
    }
    before = xpose_ray.status(built)
    settings = small | on_endpoint(chat, "excerpts") | {"evaluate.ablation_settings": swapped}
    table = {
        row["name"]: row
        for row in xpose_ray.evaluate(built, ablations=True, overrides=settings, quiet=True)["ablations"]
    }
    assert list(table) == ["full model", *ablations()]
    assert {int(name[:2]) for name in ablations()} == set(range(1, 17))
    assert table["01-high-agreement-90"]["posts"]["train"] < table["01-high-agreement-80"]["posts"]["train"] < 48
    assert table["08-no-evidence"]["test"]["macro_f1"] < 75 < 90 <= table["03-summaries"]["test"]["macro_f1"]
    assert len(list(built.glob("trials/*"))) >= 10 + 16
    assert sum("wild report" in seen.text for seen in chat.requests) == 72
    after = xpose_ray.status(built)
    assert (after["tables"]["excerpts"], after["recipes"]) == (before["tables"]["excerpts"], before["recipes"])
