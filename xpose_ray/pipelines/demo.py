"""The whole flow on one Ray."""

from xpose_ray.config import Config
from xpose_ray.experiments.post_set import PostSet
from xpose_ray.pipelines.build import build_evidence
from xpose_ray.pipelines.cluster import ray_session
from xpose_ray.progress import Progress
from xpose_ray.stages.build import BuildReport
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

MODEL_NAME = "toy"


def build_train_and_judge(workspace: Workspace, config: Config, progress: Progress) -> tuple[BuildReport, list[Row]]:
    with ray_session(config.run.ray_address):
        report = build_evidence(workspace, config, progress)
        from xpose_ray.experiments.verdicts import judge
        from xpose_ray.pipelines.experiments import train

        model = train(workspace, config, MODEL_NAME, progress)
    return report, judge(PostSet(workspace, config), model)
