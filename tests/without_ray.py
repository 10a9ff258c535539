"""Makes the API do in this process what it would hand to Ray, for tests whose subject is not Ray."""

from contextlib import nullcontext

from xpose_ray.experiments.sweep import run_here
from xpose_ray.stages.inline import InlineRunner


def run_without_ray(monkeypatch):
    pipelines = "xpose_ray.pipelines"
    monkeypatch.setattr(f"{pipelines}.build.RayRunner", lambda *_: InlineRunner())
    monkeypatch.setattr(f"{pipelines}.experiments.trial_runner", lambda *_: run_here)
    monkeypatch.setattr(f"{pipelines}.train.train_on_ray", lambda posts, trial, *_: run_here(posts, [trial]))
    for module in ("experiments", "demo"):
        monkeypatch.setattr(f"{pipelines}.{module}.ray_session", lambda *_: nullcontext())
