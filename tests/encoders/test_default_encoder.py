from pathlib import Path

import pytest

import xpose_ray
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config import files, load_config
from xpose_ray.encoders.settings import SIGLIP_2, SIGLIP_2_REPOSITORY, EncoderSettings
from xpose_ray.encoders.towers import resolve_encoder

SIGLIP, MINILM, DINO = "ViT-B-16-SigLIP2/webli", "paraphrase-multilingual-MiniLM-L12-v2", "dinov2-small"
OTHER = "all-MiniLM-L6-v2"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (SIGLIP, SIGLIP, MINILM)),
        ({"kind": "pair"}, (MINILM, DINO, MINILM)),
        ({"text": {"model": f"sentence-transformers/{OTHER}"}}, (OTHER, DINO, OTHER)),
        ({"post_text": {"model": f"sentence-transformers/{OTHER}"}}, (OTHER, SIGLIP, OTHER)),
        ({"evidence": {"model": f"sentence-transformers/{OTHER}"}}, (SIGLIP, SIGLIP, OTHER)),
        ({"kind": "open_clip", "clip": {"weights": "random"}}, ("ViT-L-14/random",) * 3),
    ],
)
def test_the_models_of_the_post_the_image_and_the_excerpts(settings, expected):
    encoder = resolve_encoder(EncoderSettings(**settings), ModelPins({}))
    names = [tower.name for tower in (encoder.post_text, encoder.image, encoder.evidence)]
    assert all(name.endswith(ending) for name, ending in zip(names, expected, strict=True)), names


def test_a_workspace_keeps_its_pair_of_encoders_until_another_kind_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PRESETS", Path(xpose_ray.__file__).parent / "presets")
    assert load_config("cpu").encoder.kind == "auto"
    remembered = load_config("cpu", {"encoder.kind": "pair"}).to_remember()
    (tmp_path / "own.yaml").write_text("search: {results_per_route: 3}")
    for source in (None, "cpu", tmp_path / "own.yaml"):
        assert load_config(source, remembered=remembered).encoder.kind == "pair"
    assert load_config("gpu", remembered=remembered).encoder.kind == "open_clip"
    assert load_config("cpu", ["encoder.kind=auto"], remembered).encoder.kind == "auto"


def test_the_pinned_repository_is_the_one_that_open_clip_loads():
    import open_clip

    assert open_clip.get_pretrained_cfg(SIGLIP_2.architecture, SIGLIP_2.weights)["hf_hub"] == f"{SIGLIP_2_REPOSITORY}/"
