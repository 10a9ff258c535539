"""Times CLIP, the inference model, a TRENT epoch and a sweep against plain torch on one card: python -m benchmarks.gpu

It downloads nothing. The weights are seeded random ones, which do not change the work, and both sides have the same
weights and precision. The texts are the repository's invented posts, and the pixels and TRENT's vectors are noise.
"""

import argparse
import csv
import json
import os
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from transformers import BertTokenizer, DebertaV2Config, DebertaV2ForSequenceClassification

from benchmarks.sweep import compare_sweeps
from benchmarks.trent import M, fast_epochs, median_seconds, random_examples, readable_epochs
from xpose_ray.common.hardware import pick_device, pick_dtype
from xpose_ray.common.linear import has_onednn, quantize_linears
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.encoders.clip import ClipTowers, clip_tokenizer, create_clip
from xpose_ray.encoders.settings import RANDOM_WEIGHTS, ClipModel
from xpose_ray.evidence.stances.inference import InferenceModel
from xpose_ray.settings import ModelRef

Result = dict[str, Any]

POSTS = Path(__file__).parent / "data" / "everyday_posts.csv"
PLAIN_BATCH_SIZE = 64
# X-POSE's training set has this many posts, with these mean numbers of excerpts on the text and the image route.
XPOSE_POSTS, XPOSE_EXCERPTS = 4588, (3.06, 0.8)
GPUS_PER_TRIAL = 0.25
# The default English model, DeBERTa-v3-large, apart from its vocabulary and its depth.
DEBERTA: dict[str, Any] = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_attention_heads": 16,
    "pooler_hidden_size": 1024,
    "relative_attention": True,
    "position_buckets": 256,
    "position_biased_input": False,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "id2label": dict(enumerate(["entailment", "neutral", "contradiction"])),
}


class Sizes(NamedTuple):
    texts: int
    images: int
    pairs: int
    epochs: int


SIZES = {"cuda": Sizes(1024, 256, 256, 5), "cpu": Sizes(64, 8, 32, 2)}


def compared(
    plain: Callable[[Any], torch.Tensor], ours: Callable[[Any], np.ndarray], inputs: Sequence[Any], least_s: float
) -> Result:
    """Each side takes the inputs from the host's memory and leaves its outputs there."""
    outputs: dict[str, np.ndarray] = {}

    @torch.inference_mode()
    def in_batches(_: int) -> None:
        batches = [plain(inputs[start : start + PLAIN_BATCH_SIZE]) for start in range(0, len(inputs), PLAIN_BATCH_SIZE)]
        outputs["plain"] = torch.cat(batches).float().cpu().numpy()

    seconds = median_seconds({"plain": in_batches, "ours": lambda _: outputs.update(ours=ours(inputs))}, 1, least_s)
    errors = np.linalg.norm(outputs["ours"] - outputs["plain"], axis=1) / np.linalg.norm(outputs["plain"], axis=1)
    return rates(seconds, len(inputs)) | {"max_relative_error": round(float(errors.max()), 5)}


def rates(seconds: dict[str, float], items: int) -> Result:
    per_second = {f"{side}_per_s": round(items / own, 2) for side, own in seconds.items()}
    return {"speedup": round(seconds["plain"] / seconds["ours"], 2), **per_second, "items": items}


def clip(architecture: str, texts: Sequence[str], images: int, least_s: float) -> Result:
    settings, device = ClipModel(architecture=architecture, weights=RANDOM_WEIGHTS), pick_device()
    dtype, towers, tokenize = pick_dtype(device), ClipTowers(settings), clip_tokenizer(settings)
    model, transform = create_clip(settings, dtype)
    model = model.to(device).eval()
    noise = np.random.default_rng(0).integers(256, size=(images, 32, 32, 3), dtype=np.uint8)
    pixels = [transform(Image.fromarray(own)) for own in noise]

    def plain_texts(batch: list[str]) -> torch.Tensor:
        return model.encode_text(tokenize(batch).to(device))

    def plain_images(batch: list[torch.Tensor]) -> torch.Tensor:
        return model.encode_image(torch.stack(batch).to(device, dtype))

    def our_images(batch: list[torch.Tensor]) -> np.ndarray:
        starts = range(0, len(batch), PLAIN_BATCH_SIZE)
        return np.concatenate([towers.embed_pixels(batch[start : start + PLAIN_BATCH_SIZE]) for start in starts])

    precision = {"precision": str(dtype).removeprefix("torch.")}
    return {
        "clip_text": compared(plain_texts, towers.embed_texts, texts, least_s) | precision,
        "clip_image": compared(plain_images, our_images, pixels, least_s) | precision,
    }


def inference(layers: int, pairs: Sequence[tuple[str, str]], least_s: float) -> Result:
    device, splitter = pick_device(), BertTokenizer().backend_tokenizer.pre_tokenizer
    words = sorted({word for pair in pairs for word, _ in splitter.pre_tokenize_str(" ".join(pair).lower())})
    tokenizer = BertTokenizer(
        {word: number for number, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words])}
    )
    torch.manual_seed(0)
    config = DebertaV2Config(vocab_size=len(tokenizer), num_hidden_layers=layers, **DEBERTA)
    model: Any = DebertaV2ForSequenceClassification(config)

    def plain(batch: list[tuple[str, str]]) -> torch.Tensor:
        tokens = tokenizer(*map(list, zip(*batch, strict=True)), padding=True, return_tensors="pt").to(device)
        return model(**tokens).logits.softmax(1)[:, [0, 2]]

    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        ours = InferenceModel(ModelRef(model=folder))
        # The product always runs this model in int8 on an x86 CPU, so the plain side gets the same layers.
        if in_int8 := has_onednn(device):
            quantize_linears(model)
        model = model.to(device).eval()
        return compared(plain, ours.score, pairs, least_s) | {"precision": "int8" if in_int8 else "float32"}


def trent(examples: Examples, least_s: float) -> Result:
    forms = {"plain": readable_epochs(examples), "ours": fast_epochs(examples, TrainSettings())}
    return rates(median_seconds(forms, 1, least_s), len(examples)) | {"precision": "float32"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(SIZES), default="cuda")
    parser.add_argument("--seconds", type=float, default=20, help="the least that each baseline but the sweep is timed")
    parser.add_argument("--texts", type=positive, help="for CLIP; the default depends on the device, as do the next 3")
    parser.add_argument("--images", type=positive, help="for CLIP")
    parser.add_argument("--pairs", type=positive, help="for the inference model")
    parser.add_argument("--epochs", type=positive, help="for each of the sweep's trials")
    parser.add_argument("--posts", type=positive, default=XPOSE_POSTS, help="for TRENT and the sweep")
    parser.add_argument("--architecture", default="ViT-L-14-quickgelu", help="CLIP's")
    parser.add_argument("--layers", type=positive, default=24, help="the inference model's")
    arguments = parser.parse_args()
    if arguments.device == "cpu":
        # The product, and Ray's workers, take any card that they can see.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if pick_device().type != arguments.device:
        parser.error("torch finds no CUDA card. Check the driver and torch's build, or give --device cpu")
    on_a_card, least_s = arguments.device == "cuda", arguments.seconds
    sizes = Sizes(*(getattr(arguments, name) or usual for name, usual in SIZES[arguments.device]._asdict().items()))

    with POSTS.open(newline="", encoding="utf-8") as file:
        posts, chance = [row["text"] for row in csv.DictReader(file)], random.Random(0)
    # A quote has from one to three sentences.
    pairs = [(" ".join(chance.sample(posts, chance.randint(1, 3))), chance.choice(posts)) for _ in range(sizes.pairs)]
    counts = np.random.default_rng(0).poisson(XPOSE_EXCERPTS, (arguments.posts, 2)).clip(max=M)
    examples = random_examples(counts, np.arange(arguments.posts) % 2)

    result: Result = {}
    for measure in (
        lambda: clip(arguments.architecture, chance.choices(posts, k=sizes.texts), sizes.images, least_s),
        lambda: {"inference": inference(arguments.layers, pairs, least_s)},
        lambda: {"trent_epoch": trent(examples, least_s)},
        lambda: {"sweep": compare_sweeps(examples, sizes.epochs, GPUS_PER_TRIAL * on_a_card)},
    ):
        for name, figures in measure().items():
            result[name] = figures
            print(name, figures, flush=True)
        # The sweep's workers need the card's memory.
        torch.cuda.empty_cache()
    device = torch.cuda.get_device_name() if on_a_card else "cpu"
    models = {"architecture": arguments.architecture, "layers": arguments.layers}
    print(json.dumps({**result, **models, "device": device, "threads": torch.get_num_threads()}))


if __name__ == "__main__":
    main()
