"""`doctor`: tries each thing that a config needs, and goes on after one that fails.

Without a trial, it makes no paid call, downloads no weights and starts no Ray.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from xpose_ray.commands.build import stages_for, without_idle_stages
from xpose_ray.commands.trial import run_trial
from xpose_ray.common.model_pins import ModelPins, StoredPins
from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config, load_config
from xpose_ray.config.loading import Overrides
from xpose_ray.detectors.registry import detector_class, section_key
from xpose_ray.encoders.settings import ClipModel
from xpose_ray.encoders.towers import pin_model
from xpose_ray.engine.dry_run import preflight
from xpose_ray.engine.scope import post_ids_of
from xpose_ray.errors import SetupError, XposeError
from xpose_ray.evidence.calls import live_providers
from xpose_ray.evidence.calls.image_access import s3_client
from xpose_ray.evidence.declaration import Needs
from xpose_ray.evidence.image_text import ImageTextSettings
from xpose_ray.evidence.image_text.tesseract import SCRIPTS, how_to_install, installed_packs
from xpose_ray.evidence.stages import STAGES, open_workspace
from xpose_ray.pipelines.inspection import inspect_site
from xpose_ray.pipelines.placement import check_fit
from xpose_ray.settings import ModelRef, Pool, StageSettings
from xpose_ray.sources.credibility_lists import read_low_credibility
from xpose_ray.sources.files import File
from xpose_ray.vlm.backends import check_setup
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.outages import without_waiting
from xpose_ray.workspace.store import Store, display, is_uri, resolve, split_uri

Area = Literal["settings", "store", "models", "keys", "gpu", "cluster", "trial"]


@dataclass(frozen=True)
class Diagnosis:
    area: Area
    subject: str
    problem: str | None
    """What is wrong and how to mend it, or None if nothing is."""


def diagnose(
    location: str | Path | None, source: str | Path | None, overrides: Overrides, trial: bool = False
) -> list[Diagnosis]:
    examination = _Examination()
    with without_waiting():
        if location:
            examination.store(location)
        # Nothing else is known without them.
        if config := examination.settings(source, overrides):
            examination.models(config)
            examination.keys(config)
            examination.cluster(config)
    if trial and config and not any(diagnosis.problem for diagnosis in examination.diagnoses):
        examination.trial(location, config)
    return examination.diagnoses


class _Examination:
    def __init__(self) -> None:
        self.diagnoses: list[Diagnosis] = []
        self._workspace: Workspace | None = None

    @contextmanager
    def _trying(self, area: Area, subject: str) -> Iterator[None]:
        problem = None
        try:
            yield
        except (XposeError, OSError) as error:
            problem = str(error)
        if not (problem and any(problem == found.problem for found in self.diagnoses)):
            self.diagnoses.append(Diagnosis(area, subject, problem))

    def store(self, location: str | Path) -> None:
        with self._trying("store", display(location)):
            store = Store(*resolve(location))
            if Workspace.exists(location):
                self._workspace = open_workspace(location)
            else:
                Workspace.require_empty(store, display(location))
                store = _nearest_existing(location)
            probe = f".xpose-doctor-{uuid.uuid4().hex}"
            try:
                store.write(probe, b"")
                store.delete(probe)
            except OSError as error:
                raise SetupError(f"Cannot write to {store.root}: {error}. Get access, or change -w.") from error

    def settings(self, source: str | Path | None, overrides: Overrides) -> Config | None:
        workspace, config = self._workspace, None
        with self._trying("settings", "names and values"):
            config = load_config(source, overrides, workspace.manifest.settings if workspace else None)
            if workspace and len(workspace.query("SELECT 1 FROM posts LIMIT 1")):
                config = without_idle_stages(workspace, config)
        for location in config.credibility.lists if config and config.credibility.enabled else ():
            if not (workspace and location in workspace.manifest.credibility_lists):
                with self._trying("settings", f"credibility.lists: {display(location)}"):
                    read_low_credibility(File.existing(location))
        return config

    def models(self, config: Config) -> None:
        """Looking a hub model up fetches only its config, which shows that it exists and may be used."""
        pins, encoders = ModelPins({}), _needs(config, ModelRef | ClipModel)
        for setting, vlm in _needs(config, VlmSettings).items():
            with self._trying("models", f"{setting}.backend: {vlm.backend}"):
                check_setup(vlm, probe=False)
            if vlm.backend == "endpoint":
                del encoders[setting]
        detector = config.detector
        with self._trying("models", f"detector: {detector.name}"):
            detector.chosen(with_defaults=False)
            if reads := detector_class(detector.name).reads(detector):
                own = detector.own(detector_class(detector.name).Settings)
                key = f"detector.{section_key(detector.name)}"
                encoders |= {f"{key}.{name}": each for name, each in own if each and each in (reads.text, reads.image)}
        for setting, model in encoders.items():
            with self._trying("models", f"{setting}: {model.model if isinstance(model, ModelRef) else model.weights}"):
                pin_model(model, pins, setting)
        if config[ImageTextSettings].enabled:
            # Tesseract is optional, so its absence is told and is no problem.
            packs = installed_packs()
            missing = [script for script in SCRIPTS if script not in packs]
            read = f"image_text: reads {', '.join(['Latin', 'Chinese', 'Japanese', *packs])}"
            self.diagnoses.append(Diagnosis("models", f"{read}. {how_to_install(missing)}" if missing else read, None))

    def keys(self, config: Config) -> None:
        providers = live_providers(config)
        for name, provider in {each.service_name: each for each in providers}.items():
            if provider.service.api_key_env:
                with self._trying("keys", f"{name}: a key in the environment"):
                    provider.key()
        if providers and config.search.presign.bucket_url:
            with self._trying("keys", "search.presign"):
                s3_client(config.search.presign)
        if providers and self._workspace:
            with self._trying("keys", "the calls that the posts still need"):
                stages = stages_for(config, self._workspace, StoredPins(self._workspace.manifest.revisions))
                preflight(self._workspace, stages, config, post_ids_of(self._workspace))
        elif any(provider.price_usd for provider in providers):
            with self._trying("keys", "spending.cap_usd"):
                if not config.spending.cap_usd:
                    raise SetupError("A paid provider is chosen, and spending.cap_usd is 0. Set it to what you allow.")

    def cluster(self, config: Config) -> None:
        named = {provider.service.api_key_env for provider in live_providers(config)}
        named |= {vlm.api_key_env for vlm in _needs(config, VlmSettings).values()}
        # One that is missing here too has been named already.
        variables = sorted(name for name in named if name and os.getenv(name))
        store = self._workspace.store if self._workspace else None
        try:
            site = inspect_site(config.run.ray_address, variables, store)
        except SetupError as error:
            self.diagnoses.append(Diagnosis("cluster", "Ray", str(error)))
            return
        cpus, gpus = (int(sum(group.count * getattr(group, kind) for group in site.nodes)) for kind in ("cpus", "gpus"))
        self.diagnoses.append(
            Diagnosis("cluster", f"{site.name}: {counted(cpus, 'CPU')}, {counted(gpus, 'GPU')}", None)
        )
        self.diagnoses += [Diagnosis("cluster", "a node", fault) for fault in site.faults]
        train, tune = config.train, config.tune
        pools = {setting.removesuffix(".pool"): (pool, None) for setting, pool in _needs(config, Pool).items()} | {
            "train": (
                Pool(replicas=train.workers, cpus=train.cpus_per_worker or 1, gpus=train.gpus_per_worker),
                "train.workers, train.cpus_per_worker or train.gpus_per_worker",
            ),
            "tune": (
                Pool(cpus=tune.cpus_per_trial, gpus=tune.gpus_per_trial),
                "tune.cpus_per_trial or .gpus_per_trial",
            ),
        }
        for name, (pool, settings) in pools.items():
            with self._trying("gpu" if pool.gpus else "cluster", f"room for {name}"):
                check_fit(name, pool, site.nodes, settings)

    def trial(self, location: str | Path | None, config: Config) -> None:
        with self._trying("trial", "two posts through every stage"):
            self.diagnoses += [Diagnosis("trial", *result) for result in run_trial(location, config, Progress())]


def _nearest_existing(location: str | Path) -> Store:
    """Where a new workspace would be made. Trying that place itself would leave a folder behind."""
    if str(location).startswith("s3://") and not Store(*resolve(split_uri(str(location))[0])).exists(""):
        raise SetupError(f"{display(location)} is in no bucket that exists. Make the bucket, or check its name.")
    filesystem, path = resolve(location)
    if is_uri(location) and filesystem.type_name != "local":
        return Store(filesystem, path)
    return Store(filesystem, str(next(folder for folder in (Path(path), *Path(path).parents) if folder.exists())))


def _needs(config: Config, kind: Any) -> dict[str, Any]:
    """The models or pools of that kind which the stages declare, by their settings' names."""
    needs: Needs = {f"{name}.pool": s.pool for name, s in config if isinstance(s, StageSettings) and s.enabled}
    for declared in STAGES.values():
        needs |= declared.needs(config)
    return {setting: need for setting, need in needs.items() if isinstance(need, kind)}
