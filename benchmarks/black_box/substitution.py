"""Puts the stand-in models in place as their modules are imported, before any stage can bind the real names."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

CODE_VARIABLE = "BENCHMARK_CODE"
# For each module, the names that are replaced, and by what from `models`.
STAND_INS = {
    "rapidocr": {"RapidOCR": "OcrEngine"},
    "xpose_ray.common.model_pins": {"_resolve": "resolve_revision"},
    "xpose_ray.encoders.sentence_vectors": {"sentence_vectors": "Encoder"},
    "xpose_ray.encoders.towers": {"load_model": "Encoder"},
    "xpose_ray.evidence.excerpts.ranker.selector": {"Ranker": "Ranker"},
    "xpose_ray.evidence.stances.inference": {"inference_model": "InferenceModel"},
    "xpose_ray.evidence.stances.roles": {"roles_by": "Roles"},
    "xpose_ray.vlm.backends": {"load_vlm": "WaitingVlm", "check_setup": "check_setup"},
    "xpose_ray.web.extractor": {"Extractor": "Extractor"},
}
# These import torch or ONNX Runtime, which a dozen actors on one machine have no room for.
NEVER_RUN = {"rapidocr", "xpose_ray.encoders.sentence_vectors", "xpose_ray.evidence.stances.inference"}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if self.name not in NEVER_RUN:
            super().exec_module(module)
        models = import_module(f"{__package__}.models")
        for name, stand_in in STAND_INS[self.name].items():
            if self.name not in NEVER_RUN and not hasattr(module, name):
                raise ImportError(f"{self.name} has no {name} for a stand-in to replace.")
            setattr(module, name, getattr(models, stand_in))


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in STAND_INS or name == "xpose_ray" else None
        if not (spec and spec.origin):
            return None
        if name in STAND_INS:
            spec.loader = _Loader(name, spec.origin)
        elif Path(spec.origin).resolve().parents[1] != Path(code := os.environ[CODE_VARIABLE]).resolve():
            raise ImportError(f"This process should measure the code in {code}, and found {spec.origin}.")
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
