"""The whole flow on one Ray."""

from xpose_ray.commands.build import build_evidence
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.engine.build import BuildReport
from xpose_ray.pipelines.cluster import ray_session
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

MODEL_NAME = "toy"


def build_train_and_judge(workspace: Workspace, config: Config, progress: Progress) -> tuple[BuildReport, list[Row]]:
    with ray_session(config.run.ray_address):
        report = build_evidence(workspace, config, progress)
        from xpose_ray.commands.experiments import train
        from xpose_ray.judging.verdicts import judge

        model = train(workspace, config, MODEL_NAME, progress)
    return report, judge(PostSet(workspace, config), model)
