"""Choosing a backend. Each is imported only when it is used, since two of them bring in torch."""

from importlib.util import find_spec

from xpose_ray.common.event_loop import run_to_end
from xpose_ray.common.extras import missing_extra
from xpose_ray.errors import SetupError
from xpose_ray.vlm.base import Vlm
from xpose_ray.vlm.settings import VlmSettings


def check_setup(settings: VlmSettings, probe: bool = True) -> None:
    """Raises SetupError for what can be seen to be wrong without importing torch or loading weights.

    With `probe`, an endpoint that charges nothing is also asked for one short reply.
    """
    if settings.backend == "endpoint":
        from xpose_ray.vlm.endpoint import EndpointVlm

        run_to_end(EndpointVlm(settings).check(probe and not settings.is_billed))
    elif settings.backend == "vllm":
        if find_spec("vllm") is None:
            others = "Without a GPU, use --config cpu, or the VLM backend 'transformers' or 'endpoint'."
            raise missing_extra("vllm", f"{others} The backend 'vllm', for Linux with a GPU, needs vLLM")
    elif settings.quantization is not None or settings.tensor_parallel > 1:
        raise SetupError(
            "The VLM backend 'transformers' has no quantization or tensor_parallel. "
            "Set them to null and 1, or set the backend to 'vllm'."
        )


def load_vlm(settings: VlmSettings) -> Vlm:
    """Starts the engine, or raises SetupError."""
    if settings.backend == "endpoint":
        from xpose_ray.vlm.endpoint import EndpointVlm

        return EndpointVlm(settings)
    check_setup(settings)
    if settings.backend == "vllm":
        from xpose_ray.vlm.vllm_engine import VllmVlm

        return VllmVlm(settings)
    from xpose_ray.vlm.transformers_engine import TransformersVlm

    return TransformersVlm(settings)
