"""The models run forwards on a fake GPU, where a tensor that is left on the CPU raises as it would on a real one."""

import open_clip
import pytest
import torch
import transformers
from PIL import Image

from tests.common.fake_card import fake_card
from tests.detectors.generated import WIDTHS, batch_of, generate, tiny
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.encoders.clip import ClipTowers
from xpose_ray.encoders.pretrained import HfImageTower, HfTextTower
from xpose_ray.encoders.settings import ClipModel, ImageModel, TextModel
from xpose_ray.evidence.stances.inference import InferenceModel
from xpose_ray.settings import ModelRef
from xpose_ray.training.batches import predict
from xpose_ray.training.run import Run

TEXTS = ["the dam", "the dam has not burst", "the dam burst"]
# The width of timm's `test_vit`.
WIDTH = 64
SIZE = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": WIDTH}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "dam", "has", "not", "burst"]
LAYERS = {"width": WIDTH, "layers": 2}
DETECTORS = ("trent", "trent-plus", "ccn", "eric-fnd", "ecenet", "dt-transformer", "red-dot", "muse", "aitr")
CLIPS = {
    "plain": {"vision_cfg": {"image_size": 32, "patch_size": 16, "head_width": 8, **LAYERS}, "text_cfg": {}},
    # Like SigLIP 2, it takes neither of the fast paths.
    "timm": {
        "custom_text": True,
        "vision_cfg": {"image_size": 160, "timm_model_name": "test_vit", "timm_pool": "map", "timm_proj": "none"},
        "text_cfg": {"no_causal_mask": True, "pool_type": "last", "proj_bias": True},
    },
}


@pytest.fixture(params=[True, False], ids=["bf16", "fp32"])
def card(request):
    with fake_card(bf16=request.param) as card:
        yield card


def saved(folder, model, preparer=None):
    model.save_pretrained(folder)
    tokenizer = transformers.BertTokenizer({word: number for number, word in enumerate(WORDS)})
    (preparer or tokenizer).save_pretrained(folder)
    return str(folder)


def pixels(tower):
    return [tower.preprocess(Image.new("RGB", (48, 40), colour)) for colour in ("red", "blue")]


@pytest.mark.parametrize("name", CLIPS)
def test_clip(card, name, monkeypatch):
    config = CLIPS[name] | {"embed_dim": WIDTH, "text_cfg": {"heads": 2, **LAYERS, **CLIPS[name]["text_cfg"]}}
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "tiny", config)
    towers = ClipTowers(ClipModel(architecture="tiny", weights="random"))
    assert towers.embed_texts(TEXTS).shape == (3, WIDTH)
    assert towers.embed_pixels(pixels(towers)).shape == (2, WIDTH)
    assert card.results >= 2


@pytest.mark.parametrize("pooling", ["mean", "cls", "last"])
def test_a_text_tower(card, tmp_path, pooling):
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **SIZE))
    tower = HfTextTower(TextModel(model=saved(tmp_path, model), pooling=pooling), prefer_int8=True)
    assert tower.embed_texts(TEXTS).shape == (3, WIDTH) and card.results


def test_an_image_tower(card, tmp_path):
    model = transformers.Dinov2Model(transformers.Dinov2Config(image_size=28, **SIZE))
    tower = HfImageTower(ImageModel(model=saved(tmp_path, model, transformers.BitImageProcessor())), prefer_int8=True)
    assert tower.embed_pixels(pixels(tower)).shape == (2, WIDTH) and card.results


def test_the_inference_model(card, tmp_path):
    config = transformers.DebertaV2Config(
        vocab_size=len(WORDS),
        id2label=dict(enumerate(["entailment", "neutral", "contradiction"])),
        relative_attention=True,
        position_buckets=8,
        pos_att_type=["p2c", "c2p"],
        pooler_hidden_size=WIDTH,
        **SIZE,
    )
    model = InferenceModel(ModelRef(model=saved(tmp_path, transformers.DebertaV2ForSequenceClassification(config))))
    assert model.score([(TEXTS[0], text) for text in TEXTS]).shape == (3, 2) and card.results


@pytest.mark.parametrize(
    ("name", "own"),
    [pytest.param("trent", {"fast": False, "signals": True}, id="readable trent")]
    + [pytest.param(name, {}, id=name) for name in DETECTORS],
)
def test_a_detector(card, name, own):
    settings = tiny(name, own)
    model = Run(settings, TrainSettings(), WIDTHS, classes=2).model
    assert predict(model, generate()).shape == (24, 2) and card.results


def test_a_batch_that_is_left_on_the_cpu_raises(card):
    settings = tiny("trent")
    model = Run(settings, TrainSettings(), WIDTHS, classes=2).model
    with pytest.raises(RuntimeError, match=r"(?s)cuda.*cpu|cpu.*cuda"):
        model(batch_of(generate(), settings))
    with pytest.raises(RuntimeError, match="numpy"):
        torch.ones(2, device="cuda").numpy()
