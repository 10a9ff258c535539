"""The settings under which `check` builds evidence and judges it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config import Config
from xpose_ray.config.loading import (
    Overrides,
    config_from,
    refuse_newer_settings,
    require_trust,
    stated_settings,
    with_overrides,
)
from xpose_ray.encoders.towers import resolve_encoder
from xpose_ray.errors import SetupError
from xpose_ray.evidence.stages import STAGES
from xpose_ray.training.models import Model
from xpose_ray.workspace.manifest import Manifest

# These decide what the model is shown. Where to search is the user's to say, since it can cost money.
FROM_THE_MODEL = ("claims", "credibility", "excerpts", "captions", "visual_evidence", "encoder", "data")
# A post's finding needs these too, so a model that was trained without them does not turn them off.
FROM_THE_MODEL_IF_ON = ("image_text", "stances")
VIEW = {
    *("images", "evidence", "past_only", "same_day_is_past", "use_modified_date"),
    *("later_pages", "fact_checks", "copies", "other_languages", "replies_within_minutes", "max_replies"),
}
ASSESSING_SECTIONS = ("data", "judge", "verdicts")
# A judge that learns nothing from labels cannot leak them, and a fact-check is the best evidence that it can get.
ZERO_SHOT_VIEW = {"data.fact_checks": True, "data.later_pages": True}


@dataclass(frozen=True)
class CheckSettings:
    building: Config
    """The workspace remembers these, so they leave out how this one file is judged."""
    assessing: Config


def check_settings(
    model: Model | None, own: Config, manifest: Manifest, source: str | Path | None, overrides: Overrides
) -> CheckSettings:
    """`own` is what the user's settings come to without the model's."""
    if model:
        assessing = _settings_for(model, own, manifest, source, overrides)
    else:
        assessing = with_overrides(
            with_overrides(with_overrides(own, ZERO_SHOT_VIEW), stated_settings(source)), overrides
        )
    lasting = manifest.settings or own.model_dump()
    kept = {name: lasting[name] for name in ASSESSING_SECTIONS if name in lasting}
    return CheckSettings(
        config_from(assessing.model_dump() | kept, {"data.evidence": assessing.data.evidence}), assessing
    )


def _settings_for(
    model: Model, own: Config, manifest: Manifest, source: str | Path | None, overrides: Overrides
) -> Config:
    """The model's encoder and evidence settings, under whatever the user has set. Another encoder is refused."""
    as_trained = _as_trained(own, model)
    config = with_overrides(with_overrides(as_trained, stated_settings(source)), overrides)
    trained_with = {key: value for key, value in _differences(as_trained, config) if key.startswith("encoder.")}
    if trained_with and not model.reads and _changes_vectors(config, model, manifest):
        raise SetupError(
            f"The model {model.name} was trained with {', '.join(f'{k}={v}' for k, v in trained_with.items())}, and "
            "cannot read another encoder's vectors. Leave that setting out, or train a model with it."
        )
    asks_claims_vlm = any("claims.vlm" in stage.needs(config) for stage in STAGES.values())
    uses = [name for name in _sections_of(model) if name != "claims" or asks_claims_vlm]
    require_trust(config, model.card["settings"], f"The model {model.name}", [stated_settings(source), overrides], uses)
    return config


def _sections_of(model: Model) -> list[str]:
    recorded = model.card["settings"]
    return [*FROM_THE_MODEL, *(name for name in FROM_THE_MODEL_IF_ON if recorded.get(name, {}).get("enabled"))]


def _as_trained(own: Config, model: Model) -> Config:
    """Splits and labels stay the workspace's, and pools this machine's."""
    values = own.model_dump()
    for name in ("data",) if model.reads else _sections_of(model):
        recorded = model.card["settings"][name]
        taken = recorded.keys() & VIEW if name == "data" else recorded.keys() - {"pool"}
        values[name] |= {key: recorded[key] for key in taken}
    refuse_newer_settings(values, "The model")
    config = config_from(values)
    # With no claims to match, the VLM that the second reader borrows is the user's to choose.
    return (
        config
        if config.claims.is_on
        else config_from(values | {"claims": own.claims.model_dump() | {"enabled": False}})
    )


def _changes_vectors(config: Config, model: Model, manifest: Manifest) -> bool:
    try:
        pins = ModelPins(model.card["revisions"] | manifest.revisions)
        towers = resolve_encoder(config.encoder, pins, manifest.imported_towers).roles
    except SetupError:
        return True
    return any(towers[role].recipe != recorded["recipe"] for role, recorded in model.card["encoder"].items())


def _differences(config: Config, other: Config) -> Iterator[tuple[str, Any]]:
    """The dotted key and value of each setting of `config` that `other` does not share."""

    def walk(ours: Mapping[str, Any], theirs: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in ours.items():
            if value and isinstance(value, dict) and isinstance(theirs.get(name), dict):
                yield from walk(value, theirs[name], f"{prefix}{name}.")
            elif value != theirs.get(name):
                yield prefix + name, value

    return walk(config.model_dump(mode="json"), other.model_dump(mode="json"), "")
