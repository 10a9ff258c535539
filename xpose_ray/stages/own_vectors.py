"""Embeds posts with a detector's own encoders, beside the workspace's vectors. It needs no build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xpose_ray.config import Config, with_overrides
from xpose_ray.encoders.towers import TowerSpec
from xpose_ray.models import ModelPins
from xpose_ray.progress import Progress
from xpose_ray.stages.build import Runner, missing_units
from xpose_ray.stages.embeddings import EmbeddingsStage, _unit
from xpose_ray.stages.inline import InlineRunner
from xpose_ray.workspace import Workspace


@dataclass(frozen=True)
class Embedder:
    runner: Runner = field(default_factory=InlineRunner)
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))

    def embed(self, workspace: Workspace, config: Config, contents: Mapping[TowerSpec, Sequence[str]]) -> None:
        """`contents` are each tower's texts or blobs. It takes the lease only if some have no vector yet."""
        units = {unit.key: unit for tower, own in contents.items() for unit in (_unit(tower, each) for each in own)}
        if not (units and (missing := missing_units(workspace, units, "", config.run.retry_failed))):
            return
        stage = EmbeddingsStage(workspace, with_overrides(config, {"embeddings.enabled": False}), ModelPins({}))
        recipes = {unit.recipe for unit in missing}
        stage.towers = {tower.recipe: tower for tower in contents if tower.recipe in recipes}
        self.progress.note(f"Embedding with {' and '.join(dict.fromkeys(t.name for t in stage.towers.values()))}")
        self.runner.check_fit([stage])
        with workspace.writing() as run_id:
            described = {recipe: tower.describe() for recipe, tower in stage.towers.items()}
            workspace.update_manifest(towers=workspace.manifest.towers | described)
            self.progress.follow(stage.name, len(missing), self.runner.run(stage, stage.batches(missing), run_id, None))
