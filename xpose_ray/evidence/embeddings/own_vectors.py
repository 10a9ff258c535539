"""Embeds posts with a detector's own encoders, beside the workspace's vectors. It needs no build."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xpose_ray.common.progress import Progress
from xpose_ray.encoders.towers import TowerSpec
from xpose_ray.engine.build import run_alone
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.settings import AllSettings, RunSettings
from xpose_ray.engine.stage import Plan
from xpose_ray.evidence.embeddings.stage import TowersStage, embedding_unit
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row


class OwnVectorsStage(TowersStage):
    def plan(self, posts: Sequence[Row]) -> Plan:
        return {
            post["post_id"]: [
                embedding_unit(tower, content)
                for tower in self.towers.values()
                for content in ([post["text"]] if tower.modality == "text" else post["images"])
            ]
            for post in posts
        }


@dataclass(frozen=True)
class Embedder:
    runner: Runner = field(default_factory=Runner)
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))

    def embed(
        self, workspace: Workspace, settings: AllSettings, towers: Iterable[TowerSpec], posts: Sequence[Row]
    ) -> None:
        stage = OwnVectorsStage(workspace, settings, towers)
        run_alone(stage, workspace, posts, settings[RunSettings], self.runner, self.progress)
