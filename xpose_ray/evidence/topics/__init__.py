"""A post's IPTC media topic, by which X-POSE (section 3) describes a set."""

from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.declaration import Declaration
from xpose_ray.settings import Section
from xpose_ray.workspace.schemas import Table, texts


class TopicsSettings(Section):
    """An IPTC topic for each post, by the model and pool of `claims`."""

    enabled: bool = False
    """Whether the stage runs; if not, it is no part of the build."""


STAGE = Declaration(
    title="Topics",
    settings={"topics": TopicsSettings},
    tables={"topics": Table("A post's IPTC [topic](datasets.md#describing-a-set)", texts("post_id", "topic", "code"))},
    is_in_build=lambda settings: settings[TopicsSettings].enabled,
    needs=lambda settings: settings[ClaimsSettings].needs if settings[TopicsSettings].enabled else {},
    columns={"model_topic": "SELECT post_id, topic FROM topics"},
)
