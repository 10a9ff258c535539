"""Embeds posts with a detector's own encoders, beside the workspace's vectors. It needs no build."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xpose_ray.config import Config
from xpose_ray.encoders.towers import TowerSpec
from xpose_ray.progress import Progress
from xpose_ray.stages.base import Group, Plan
from xpose_ray.stages.embeddings import TowersStage, embedding_unit
from xpose_ray.stages.inline import InlineRunner
from xpose_ray.stages.planner import missing_units
from xpose_ray.stages.runner import Runner
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row


class OwnVectorsStage(TowersStage):
    def plan(self, group: Group) -> Plan:
        return {
            post["post_id"]: [
                embedding_unit(tower, content)
                for tower in self.towers.values()
                for content in ([post["text"]] if tower.modality == "text" else post["images"])
            ]
            for post in group.posts
        }


@dataclass(frozen=True)
class Embedder:
    runner: Runner = field(default_factory=InlineRunner)
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))

    def embed(self, workspace: Workspace, config: Config, towers: Iterable[TowerSpec], posts: Sequence[Row]) -> None:
        """It takes the lease only if some text or image has no vector yet."""
        stage = OwnVectorsStage(workspace, config, towers)
        units = {unit.key: unit for own in stage.plan(Group(workspace, list(posts))).values() for unit in own}
        if not (units and (missing := missing_units(workspace, units, "", config.run.retry_failed))):
            return
        self.progress.note(f"Embedding with {stage.summary}")
        self.runner.check_fit([stage])
        with workspace.writing() as run_id:
            described = {recipe: tower.describe() for recipe, tower in stage.towers.items()}
            workspace.update_manifest(towers=workspace.manifest.towers | described)
            self.progress.follow(stage.name, len(missing), self.runner.run(stage, stage.batches(missing), run_id, None))
