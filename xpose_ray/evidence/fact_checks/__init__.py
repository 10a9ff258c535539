"""Finds the published fact-checks that are about what a post states."""

from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.declaration import Declaration
from xpose_ray.evidence.stances import StancesSettings, gives_stances
from xpose_ray.settings import Pool, Section
from xpose_ray.workspace.schemas import FLAG, INTEGER, NUMBER, TIME, Table, texts


class FactChecksSettings(Section):
    """Matching posts to the library's [published fact-checks](library.md#fact-checks)."""

    pool: Pool = Pool(memory_gib=2, batch_size=256)

    def fitted(self, settings: AllSettings) -> Pool:
        """A confident match is read by the inference models, whose memory counts here unless the stances share it."""
        stances = settings[StancesSettings].pool
        is_apart = any(pool.gpus or pool.replicas for pool in (self.pool, stances))
        more_gib = stances.memory_gib - 1 if gives_stances(settings) and is_apart else 0
        return self.pool.model_copy(update={"memory_gib": self.pool.memory_gib + max(more_gib, 0)})


STAGE = Declaration(
    title="Matching fact-checks",
    settings={"fact_checks": FactChecksSettings},
    tables={
        "fact_check_matches": Table(
            "A [published fact-check](library.md#fact-checks) that may be about a post",
            texts("post_id", "fact_check_url")
            | {"rank": INTEGER, "score": NUMBER, "confident": FLAG, "is_denied": FLAG}
            | {**texts("claim", "rating", "title", "publisher"), "reviewed_at": TIME, "covers_post": FLAG}
            | {"is_self_declared": FLAG},
            {"rank": "from 1 to 5", "is_denied": "whether the post itself denies the rated claim"}
            | {"covers_post": "whether the rated claim says all that the post does"}
            | {"is_self_declared": "whether it is the markup of a site that is no known fact-checker"},
        )
    },
)
