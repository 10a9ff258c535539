"""An open_clip model as a text tower and an image tower."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from huggingface_hub import hf_hub_download
from open_clip.transformer import VisionTransformer
from PIL import Image
from torch.overrides import TorchFunctionMode

from xpose_ray.common.hardware import pick_device, pick_dtype
from xpose_ray.common.linear import FrozenLinear, Int8Linear, quantize_linears
from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.encoders.clip_weights import QUICK_GELU, USUAL_PREPROCESSING, Training, base_architecture, training_of
from xpose_ray.encoders.pooled_transformer import PooledTransformer, is_plain
from xpose_ray.encoders.settings import RANDOM_WEIGHTS, ClipModel


class ClipTowers:
    def __init__(self, settings: ClipModel) -> None:
        self._device = pick_device()
        self._dtype = pick_dtype(self._device, settings.precision)
        self._tokenizer = clip_tokenizer(settings)
        model, self._transform = create_clip(settings, self._dtype)
        self._model = model = model.to(self._device).eval()
        linear = Int8Linear if settings.precision == "int8" else FrozenLinear
        self._cuts_padding = _is_read_at_end_token(model)
        if self._cuts_padding:
            model.transformer = PooledTransformer(model.transformer, linear, causal=True)
        if _is_read_at_class_token(model.visual):
            model.visual.transformer = PooledTransformer(model.visual.transformer, linear, causal=False)
        if settings.precision == "int8":
            quantize_linears(model)

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Returns float32 [texts, width], not normalised."""
        tokens = self._tokenizer(list(texts)).to(self._device)
        # The end token has the highest id.
        lengths = (tokens.argmax(1) + 1).tolist() if self._cuts_padding else [tokens.shape[1]] * len(texts)
        encode = self._encode_cut if self._cuts_padding else self._model.encode_text
        return embed_by_length(lengths, lambda rows: encode(tokens[rows, : lengths[rows[-1]]]).float().cpu().numpy())

    def preprocess(self, image: Image.Image) -> torch.Tensor:
        return self._transform(image)

    @torch.inference_mode()
    def embed_pixels(self, pixels: Sequence[torch.Tensor]) -> np.ndarray:
        """Returns float32 [images, width], not normalised."""
        return self._model.encode_image(torch.stack(list(pixels)).to(self._device, self._dtype)).float().cpu().numpy()

    def _encode_cut(self, tokens: torch.Tensor) -> torch.Tensor:
        model = self._model
        states = model.token_embedding(tokens) + model.positional_embedding[: tokens.shape[1]]
        ends = model.ln_final(model.transformer(states, tokens.argmax(1))[:, 0]).to(self._dtype)
        projection = model.text_projection
        if projection is not None:
            ends = projection(ends) if isinstance(projection, torch.nn.Module) else ends @ projection
        return ends


class TunedTower(torch.nn.Module):
    """One side of a model that a detector fine-tunes. Maps a list of inputs to [inputs, width]."""

    def __init__(self, model: torch.nn.Module, prepare: Callable[[Any], torch.Tensor]) -> None:
        super().__init__()
        self.model, self._prepare = model.eval(), prepare

    def forward(self, inputs: Sequence[Any]) -> torch.Tensor:
        # The text's side is the whole model less its `visual` part, which is the image's side.
        encode = getattr(self.model, "encode_text", self.model)
        return encode(self._prepare(inputs).to(next(self.parameters()).device))


def tuned_towers(settings: ClipModel) -> tuple[TunedTower, TunedTower]:
    """The text's and the image's, in float32 on the CPU."""
    model, transform = create_clip(settings, torch.float32)
    for weight in model.parameters():
        # As loaded, it is a view of the whole weights file, which a checkpoint would then hold.
        weight.data = weight.data.clone()
    # Taken out of the model, since a weights file cannot hold one tensor under two names.
    visual, model.visual = model.visual, torch.nn.Identity()
    image_tower = TunedTower(visual, lambda images: torch.stack(list(map(transform, images))))
    return TunedTower(model, clip_tokenizer(settings)), image_tower


def _is_read_at_end_token(model: torch.nn.Module) -> bool:
    """Such a tower, being causal, never sees what follows that token."""
    is_causal = type(model) is open_clip.CLIP and model.attn_mask is not None
    return is_causal and model.text_pool_type == "argmax" and is_plain(model.get_submodule("transformer"))


def _is_read_at_class_token(tower: torch.nn.Module) -> bool:
    is_pooled = type(tower) is VisionTransformer and tower.attn_pool is None and tower.pool_type == "tok"
    return is_pooled and is_plain(tower.get_submodule("transformer"))


def training_conditions(settings: ClipModel) -> dict[str, object]:
    """The activation and preprocessing that the weights were trained with.

    open_clip only warns when OpenAI's weights meet `ViT-L-14`, which has plain GELU, and the vectors come out wrong.
    """
    if tag := open_clip.get_pretrained_cfg(settings.architecture, settings.weights):
        training = Training(tag.get("quick_gelu", False), {name: tag.get(name) for name in USUAL_PREPROCESSING})
    elif settings.weights == RANDOM_WEIGHTS:
        training = Training(settings.architecture.endswith(QUICK_GELU))
    else:
        training = training_of(settings.architecture, Path(settings.weights))
    preprocessing = {f"image_{name}": value for name, value in training.preprocessing.items()}
    return {"force_quick_gelu": training.quick_gelu, **preprocessing}


def clip_tokenizer(settings: ClipModel) -> Any:
    """A tokenizer that lies in the weights' own repository is taken from the same commit as they are."""
    architecture = base_architecture(settings.architecture)
    repository = open_clip.get_model_config(architecture)["text_cfg"].get("hf_tokenizer_name")
    if repository and open_clip.get_pretrained_cfg(architecture, settings.weights).get("hf_hub") == f"{repository}/":
        files = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "open_clip_config.json")
        (folder,) = {Path(hf_hub_download(repository, file, revision=settings.revision)).parent for file in files}
        return open_clip.get_tokenizer(f"local-dir:{folder}")
    return open_clip.get_tokenizer(architecture)


def create_clip(settings: ClipModel, dtype: torch.dtype) -> tuple[Any, Callable[[Image.Image], torch.Tensor]]:
    """The model on the CPU, and what prepares an image for it."""
    is_random = settings.weights == RANDOM_WEIGHTS
    with torch.random.fork_rng(devices=[]), nullcontext() if is_random else _LoadingInPlace():
        torch.manual_seed(0)
        model, _, transform = open_clip.create_model_and_transforms(
            base_architecture(settings.architecture),
            precision="bf16" if dtype == torch.bfloat16 else "fp32",
            pretrained=_checkpoint(settings),
            **training_conditions(settings),
        )
    return model, transform


class _LoadingInPlace(TorchFunctionMode):
    """Draws no weights for the checkpoint to replace, and uses its tensors where they lie.

    They are mapped from the file, so the words and the tower that are never used take no memory.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        if func is torch.Tensor.copy_ and isinstance(args[0], torch.nn.Parameter) and _are_alike(*args[:2]):
            args[0].data = args[1]
            return args[0]
        return func(*args, **(kwargs or {}))


def _are_alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    return (first.dtype, first.shape, first.stride()) == (second.dtype, second.shape, second.stride())


def _checkpoint(settings: ClipModel) -> str | None:
    if settings.weights == RANDOM_WEIGHTS:
        return None
    tag = open_clip.get_pretrained_cfg(settings.architecture, settings.weights)
    if not tag:
        return settings.weights
    repository, _, file = tag["hf_hub"].rpartition("/")
    return open_clip.pretrained.download_pretrained_from_hf(repository, file or None, revision=settings.revision)
