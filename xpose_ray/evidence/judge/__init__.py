"""A VLM that has seen no labels weighs a post against its quotes. `assessing` runs it after a build."""

from typing import Literal

import pyarrow as pa
from pydantic import PositiveInt

from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.declaration import Declaration, Needs
from xpose_ray.settings import Pool, Section
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.workspace.current import committed
from xpose_ray.workspace.schemas import NUMBER, TEXT, Table


class JudgeSettings(Section):
    """What judges posts when there is no trained model."""

    kind: Literal["finding", "vlm", "none"] = "finding"
    """The verdict follows the post's finding, or a VLM gives it. With `none` it is always `unsure`."""
    vlm: VlmSettings = VlmSettings()
    max_quotes: PositiveInt = 6
    """How many of a post's excerpts the VLM reads, in the order of the search."""
    rank_quotes: bool | None = None
    """Whether the VLM is asked again without each excerpt, to rank them; null means unless it is an endpoint."""
    pool: Pool = Pool(memory_gib=4)


def _needs(settings: AllSettings) -> Needs:
    own = settings[JudgeSettings]
    return {"judge.vlm": own.vlm, "judge.pool": own.vlm.fitted(own.pool)} if own.kind == "vlm" else {}


STAGE = Declaration(
    title="Zero-shot judge",
    settings={"judge": JudgeSettings},
    tables={
        "judgements": Table(
            "What a zero-shot judge said",
            {"post_id": TEXT, "probability": NUMBER, "influences": pa.list_(NUMBER), "reasoning": TEXT},
            views={"judgements": committed("judgements", "latest_outcomes")},
        )
    },
    is_in_build=lambda settings: False,
    needs=_needs,
)
