"""Embeds outside a build: with a detector's own encoders, and the posts that `check` left without vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.progress import Progress
from xpose_ray.encoders.towers import TowerSpec
from xpose_ray.engine.build import run_alone
from xpose_ray.engine.plans import read_group
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.scope import in_groups
from xpose_ray.engine.settings import AllSettings, RunSettings
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.embeddings.stage import DEFERRED, TowersStage, embedding_unit
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row, Unit

POSTS_AT_ONCE = 20_000


def deferred_posts(workspace: Workspace) -> list[str]:
    query = f"SELECT item_id FROM outcomes WHERE stage = 'embeddings' AND reason = '{DEFERRED}'"
    return list(workspace.query(query)["item_id"].to_pylist())


class OwnVectorsStage(TowersStage):
    def units_for(self, post: Row) -> list[Unit]:
        return [
            embedding_unit(tower, content)
            for tower in self.towers.values()
            for content in ([post["text"]] if tower.modality == "text" else post["images"])
        ]


@dataclass(frozen=True)
class Embedder:
    runner: Runner = field(default_factory=Runner)
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))

    def embed(
        self, workspace: Workspace, settings: AllSettings, towers: Iterable[TowerSpec], posts: Sequence[Row]
    ) -> None:
        stage = OwnVectorsStage(workspace, settings, towers)
        run_alone(stage, workspace, posts, settings[RunSettings], self.runner, self.progress)

    def embed_deferred(self, workspace: Workspace, settings: AllSettings) -> None:
        for some in in_groups(deferred_posts(workspace), POSTS_AT_ONCE):
            stage = Context(workspace, settings, ModelPins(workspace.manifest.revisions)).stage("embeddings")
            if stage.enabled:
                posts = read_group(workspace, some, [stage])
                run_alone(stage, workspace, posts, settings[RunSettings], self.runner, self.progress)
