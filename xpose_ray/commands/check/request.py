"""Settles what `check` is to do, and refuses what it cannot, before a workspace is made or changed."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from xpose_ray.commands.check.inputs import Asked
from xpose_ray.commands.check.settings import CheckSettings, check_settings
from xpose_ray.config import Config, load_config
from xpose_ray.config.loading import Overrides
from xpose_ray.errors import SetupError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.files import is_url
from xpose_ray.training.models import ZERO_SHOT, Model, open_model
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.manifest import Manifest
from xpose_ray.workspace.model_files import list_models
from xpose_ray.workspace.store import Store, display, is_uri, resolve, split_uri
from xpose_ray.workspace.table_files import table_suffix

PREFERRED_DETECTOR = "trent-plus"
WAIT_FOR_WRITER_S = 120

OnePost = tuple[str | None, Sequence[str | Path], str | None]


def reader_of(posts: Any, one_post: OnePost, out: str | Path | None) -> Callable[[Config], Asked]:
    """Also refuses an `out` that could not be written."""
    is_link = isinstance(posts, str) and is_url(posts)
    is_file = isinstance(posts, str | Path) and not is_link
    has_posts = bool(posts) if is_file else posts is not None
    if not has_posts and not any(one_post):
        raise SetupError("Name a file of posts or a link, or give one post with --text and --image.")
    if has_posts and any(one_post[:2] if is_link else one_post):
        raise SetupError(
            "--text, --image and --posted-at describe one post. Give those or a file or link, but not both."
        )
    if out and table_suffix(out) and is_file and resolve(out)[1] == resolve(posts)[1]:
        raise SetupError(f"--out would overwrite {posts}. Name another file.")
    if out and is_uri(out):
        _require_bucket(str(out))
    elif out:
        _require_writable(Path(out).expanduser().absolute())
    if is_link:
        return lambda config: Asked.at_link(posts, one_post[2], config)
    if has_posts:
        return lambda config: (Asked.in_file if is_file else Asked.in_rows)(posts, config.imports)
    return lambda config: Asked.alone(*one_post, config.imports)


def prepare(
    location: str | Path,
    read: Callable[[Config], Asked],
    model_name: str | Path | None,
    source: str | Path | None,
    overrides: Overrides,
) -> tuple[Workspace, Asked, Model | None, CheckSettings]:
    workspace = open_workspace(location) if Workspace.exists(location) else None
    manifest = workspace.manifest if workspace else Manifest()
    config = load_config(source, overrides, manifest.settings)
    model_name, notes = (model_name, []) if model_name else _default_model(workspace, overrides)
    model = None if model_name == ZERO_SHOT else open_model(workspace, model_name, config)
    if model and "settings" not in model.card:
        raise SetupError(f"{model_name} names neither its classes nor its encoder, so only `evaluate` can take it.")
    settings = check_settings(model, config, manifest, source, overrides)
    config = settings.assessing
    asked = read(config)
    if model and model.reads:
        notes.append(f"{model.name} reads no evidence, so none was sought. It goes by what such posts look like.")
    elif config.data.past_only and (undated := sum(post.posted_at is None for post in asked.posts if post.post_id)):
        notes.append(f"With data.past_only, a post without a date has no evidence: {undated:,} here. Give their dates.")
    asked.notes.extend(notes)
    workspace = workspace or open_workspace(location, create=True)
    workspace.wait_s = WAIT_FOR_WRITER_S
    return workspace, asked, model, settings


def _require_bucket(out: str) -> None:
    if out.startswith("s3://") and not Store(*resolve(split_uri(out)[0])).exists(""):
        raise SetupError(f"--out cannot be written as {display(out)}: there is no such bucket.")


def _require_writable(out: Path) -> None:
    folder = next(parent for parent in out.parents if parent.exists())
    if out.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SetupError(f"--out cannot be written as {out}. Name a file in a folder that you can write to.")


def _default_model(workspace: Workspace | None, overrides: Overrides) -> tuple[str, list[str]]:
    """With a note that says which was chosen, and why."""
    keys = overrides if isinstance(overrides, Mapping) else map(str.strip, overrides)
    models = list_models(workspace) if workspace and not any(key.startswith("judge") for key in keys) else {}
    if not models:
        return ZERO_SHOT, []
    useful = [name for name, facts in models.items() if facts["beats_guessing"]]
    if not useful:
        newest = next(iter(models))
        return ZERO_SHOT, [
            "No saved model was used, because none beats the majority class and guessing on its validation posts by "
            f"more than luck can. Label more posts and train again. To use the newest anyway: --model {newest}"
        ]
    preferred = [name for name in useful if models[name]["detector"] == PREFERRED_DETECTOR]
    chosen = (preferred or useful)[0]
    return chosen, [
        f"Chose {chosen}: it is the newest {PREFERRED_DETECTOR if preferred else 'model'} that clearly beats the "
        f"majority class on its validation posts (macro-F1 {models[chosen]['macro_f1']['validation']:.1f}). "
        "To use another: --model NAME"
    ]
