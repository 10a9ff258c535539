import json
import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace
from unittest import mock

import jsonschema
import pytest
from pydantic import ValidationError

from xpose_ray.errors import SetupError
from xpose_ray.evidence.claims.stage import claims_recipe
from xpose_ray.evidence.excerpts.vlm_selector import selection_recipe
from xpose_ray.vlm.backends import check_setup
from xpose_ray.vlm.base import EngineDiedError, Reply, Request
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.vlm.vllm_engine import VllmVlm, engine_arguments


def test_the_recipe_ignores_where_and_how_fast_the_model_runs():
    moved = VlmSettings(
        backend="endpoint", base_url="http://127.0.0.1:1/v1", api_key_env="KEY", concurrency=2, tensor_parallel=4
    )
    assert moved.recipe() == VlmSettings().recipe()
    assert VlmSettings(quantization="fp8").recipe() != VlmSettings().recipe()
    assert VlmSettings(max_image_side_px=64).recipe() != VlmSettings().recipe()


def test_prompt_recipes_are_json_and_hold_valid_schemas():
    steps = [*claims_recipe().values(), selection_recipe(with_stance=True)["selection"]]
    assert json.loads(json.dumps(steps)) == steps
    for step in steps:
        jsonschema.Draft202012Validator.check_schema(step["schema"])


@pytest.mark.parametrize(
    "values",
    [
        {"api_key_env": "sk-hidden"},
        {"base_url": "http://me:hidden@127.0.0.1/v1"},
        {"base_url": "http://127.0.0.1/v1?key=hidden"},
        {"base_url": "127.0.0.1:8000"},
        {"max_images": 8},
    ],
)
def test_bad_settings_are_refused_without_echoing_a_key(values):
    with pytest.raises(ValidationError) as caught:
        VlmSettings(**values)
    assert "hidden" not in str(caught.value)


def test_the_vllm_backend_needs_its_extra():
    if find_spec("vllm"):
        check_setup(VlmSettings(backend="vllm"))
    else:
        with pytest.raises(SetupError, match=r"xpose-ray\[vllm\]"):
            check_setup(VlmSettings(backend="vllm"))


def test_transformers_does_not_ignore_quantization():
    with pytest.raises(SetupError, match="quantization"):
        check_setup(VlmSettings(quantization="fp8"))


def test_engine_args_override_ours():
    arguments = engine_arguments(VlmSettings(revision="abc", engine_args={"enable_prefix_caching": False}))
    assert (arguments["revision"], arguments["enable_prefix_caching"]) == ("abc", False)


@pytest.fixture
def vllm(monkeypatch):
    vllm = mock.MagicMock()
    for module in ("config", "engine.arg_utils", "usage.usage_lib", "v1.engine.async_llm"):
        monkeypatch.setitem(sys.modules, f"vllm.{module}", vllm)
    with mock.patch.dict(os.environ):
        yield vllm


def test_vllm_sizes_its_steps_for_the_card_as_its_server_does(vllm):
    VllmVlm(VlmSettings(backend="vllm"))
    assert vllm.AsyncLLM.from_engine_args.call_args.kwargs == {"usage_context": vllm.UsageContext.OPENAI_API_SERVER}


def test_vllm_tells_a_bad_request_from_a_bad_setup_and_a_dead_engine(vllm):
    async def complete(request):
        if request.text == "bad" or refuses_all:
            raise ValueError("The prompt is too long.")
        return SimpleNamespace(text=request.text, finish_reason="stop")

    vlm, engine = VllmVlm(VlmSettings(backend="vllm")), vllm.AsyncLLM.from_engine_args.return_value
    vlm._complete, engine.errored, refuses_all = complete, False, False
    requests = [Request(text, [], {}, 16) for text in ("good", "bad")]
    good, bad = vlm.generate(requests)
    assert (good, bad.reason) == (Reply("good"), "vlm_too_long")
    refuses_all = True
    with pytest.raises(SetupError, match="fails even a plain request"):
        vlm.generate(requests)
    engine.errored = True
    with pytest.raises(EngineDiedError):
        vlm.generate(requests)


def test_stage_logic_and_preflight_import_no_torch():
    code = """
import sys
import xpose_ray.evidence.claims.stage, xpose_ray.evidence.excerpts.vlm_selector, xpose_ray.vlm.endpoint
from xpose_ray.vlm import backends, settings
backends.check_setup(settings.VlmSettings())
assert not {"torch", "transformers", "ray"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
