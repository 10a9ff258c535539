"""The build's own stages as functions from columns to columns, with no workspace."""

import pyarrow as pa

from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config import load_config
from xpose_ray.engine.blocks import map_block
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.stages import STAGE_TABLES
from xpose_ray.workspace.schemas import CORE_TABLES


class EmptyArchive:
    def versions(self, *_, **__):
        return []


def test_hits_become_pages_and_quotes_and_the_blocks_own_columns_stay():
    hit = {"route": "text", "url": "https://news.example/dam", "title": "The dam holds.", "snippet": "It is sound."}
    hit |= dict.fromkeys(["page_id", "image_url", "image", "regions", "provider"])
    post = {"text": "The dam burst.", "images": [], "evidence_imported": False}
    block = pa.Table.from_pylist(
        [post | {"post_id": "a", "hits": [hit], "mine": 1}, post | {"post_id": "b", "mine": 2}]
    )
    context = Context(EmptyArchive(), load_config(None, {"excerpts.selector": "lead"}), ModelPins({}))
    for stage in map(context.stage, ["snippets", "excerpts"]):
        stage.load()
        block = map_block(stage, block, CORE_TABLES | STAGE_TABLES)
    assert block["mine"].to_pylist() == [1, 2]
    quotes = [[quote["text"] for quote in own] for own in block["excerpts"].to_pylist()]
    assert quotes == [["The dam holds. It is sound."], []]
