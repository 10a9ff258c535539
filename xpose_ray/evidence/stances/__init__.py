"""Says of each quote whether it supports the post, refutes it, or does neither."""

import pyarrow as pa

from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.declaration import Declaration, Needs
from xpose_ray.evidence.excerpts import ExcerptsSettings
from xpose_ray.settings import ModelRef, Pool, StageSettings
from xpose_ray.workspace.schemas import FLAG, NUMBER, TEXTS, Table, texts

STANCES = SUPPORTS, REFUTES, NEUTRAL = ("supports", "refutes", "neutral")
# What is measured beside the inference model's scores. Each is from 0 to 1, and docs/findings.md explains them.
DOUBTS = ("other_names", "other_time", "changed_detail")
FRAMING = ("hearsay", "echo")
_READING = (
    texts("statement", "unread", "cannot_vouch", "post_says", "quote_says")
    | dict.fromkeys(("is_denied", "is_of_photo"), FLAG)
    | dict.fromkeys(("entailment", "contradiction", *DOUBTS, *FRAMING), NUMBER)
)


class StancesSettings(StageSettings):
    """Each quote's [stance](findings.md), from which a post's finding follows."""

    enabled: bool = True
    """Whether quotes get stances, and posts findings. If so, a VLM that chooses quotes is also asked for the stance."""
    english: ModelRef = ModelRef(model="MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli")
    """The inference model for a post and a quote that are both in English."""
    multilingual: ModelRef = ModelRef(model="MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7")
    """The inference model for all others."""
    pool: Pool = Pool(memory_gib=4, batch_size=16)


def gives_stances(settings: AllSettings) -> bool:
    return settings[StancesSettings].enabled and settings[ExcerptsSettings].enabled


def _needs(settings: AllSettings) -> Needs:
    own, encoder = settings[StancesSettings], settings[ExcerptsSettings].ranker.encoder
    models = {"stances.english": own.english, "stances.multilingual": own.multilingual}
    return {**models, "excerpts.ranker.encoder": encoder} if gives_stances(settings) else {}


STAGE = Declaration(
    title="Weighing quotes",
    settings={"stances": StancesSettings},
    tables={
        "stances": Table(
            "A quote's [stance](findings.md) on its post",
            texts("post_id", "page_id", "text", "stance")
            | {"confidence": NUMBER, "claims": TEXTS, **texts("post_says", "quote_says", "set_aside")}
            | {"readings": pa.list_(pa.struct(_READING))},
            {
                "stance": "`supports`, `refutes` or `neutral`",
                "confidence": "what the finding's would be with this quote alone",
                "claims": "the post's sentences that it supports or refutes",
                "post_says": "the number, date or name that `quote_says` disagrees with",
                "set_aside": "[why](findings.md#why-a-quote-is-set-aside) it is neutral",
                "readings": "its [measurements](findings.md#what-is-measured) against each of the post's statements",
            },
        ),
        "presentations": Table(
            "How a post presents an image that is signed as generated",
            texts("post_id", "statement") | dict.fromkeys(("as_real", "disclosure"), NUMBER),
            {
                "as_real": "from 0 to 1, how surely `statement` says what the image shows, or tells of a scene",
                "disclosure": "from 0 to 1, how surely the post says that it is made up; null if `as_real` is 0",
            },
        ),
    },
    is_in_build=gives_stances,
    needs=_needs,
)
