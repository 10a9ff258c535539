"""A VLM reads a post with all of its quotes at once. `findings` weighs its answer with the stances."""

from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.declaration import Declaration
from xpose_ray.evidence.stances import gives_stances
from xpose_ray.settings import Section
from xpose_ray.vlm.settings import TRIAL_MODEL
from xpose_ray.workspace.schemas import FLAG, Table, texts


class SecondReaderSettings(Section):
    """A [second reading](findings.md#the-second-reader) of each post's quotes, by the model and pool of `claims`."""

    enabled: bool | None = None
    """Whether the stage runs; null means that it does if a model other than SmolVLM writes claims."""


def _is_on(settings: AllSettings) -> bool:
    enabled, claims = settings[SecondReaderSettings].enabled, settings[ClaimsSettings]
    by_default = claims.is_on and claims.vlm.model != TRIAL_MODEL
    return gives_stances(settings) and (by_default if enabled is None else enabled)


STAGE = Declaration(
    title="Second reading",
    settings={"second_reader": SecondReaderSettings},
    tables={
        "second_readings": Table(
            "A quote that the [second reader](findings.md#the-second-reader) was shown",
            texts("post_id", "page_id", "text", "answer") | {"is_cited": FLAG},
            {"answer": "for the whole post: `supported`, `refuted` or `not_enough`"},
        )
    },
    is_in_build=_is_on,
    needs=lambda settings: settings[ClaimsSettings].needs if _is_on(settings) else {},
    columns={"second_reading": "SELECT DISTINCT post_id, answer FROM second_readings"},
)
