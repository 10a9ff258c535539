"""Makes the API do in this process what it would hand to Ray, for tests whose subject is not Ray."""

from contextlib import nullcontext

from xpose_ray.engine.runner import Runner
from xpose_ray.training.sweep import run_here


def run_without_ray(monkeypatch):
    monkeypatch.setattr("xpose_ray.commands.runners.RayRunner", lambda *_, **__: Runner())
    monkeypatch.setattr("xpose_ray.commands.experiments.trial_runner", lambda *_: run_here)
    monkeypatch.setattr("xpose_ray.pipelines.train.train_on_ray", lambda posts, trial, *_: run_here(posts, [trial]))
    monkeypatch.setattr("xpose_ray.commands.experiments.ray_session", lambda *_: nullcontext())
