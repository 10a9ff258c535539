"""A vLLM engine owned by this process."""

import os
from collections.abc import Sequence
from typing import Any

from xpose_ray.errors import ItemError, SetupError
from xpose_ray.vlm.base import EngineDiedError, Reply, Request
from xpose_ray.vlm.chat_api import means_too_long
from xpose_ray.vlm.prompts import probe_request
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.vlm.watchdog import run_watched


def engine_arguments(settings: VlmSettings) -> dict[str, Any]:
    return {
        "model": settings.model,
        "revision": settings.revision,
        "tokenizer_revision": settings.revision,
        "trust_remote_code": settings.trust_remote_code,
        "max_model_len": settings.context_tokens,
        "tensor_parallel_size": settings.tensor_parallel,
        "quantization": settings.quantization,
        "gpu_memory_utilization": settings.gpu_memory_share,
        # vLLM sets memory aside for as many images and videos as a request may have.
        "limit_mm_per_prompt": {"image": settings.max_images, "video": 0},
        "mm_processor_kwargs": settings.processor_kwargs or None,
        "enable_prefix_caching": True,
        # Free whitespace would let a model emit it until the token cap.
        "structured_outputs_config": {"backend": "xgrammar", "disable_any_whitespace": True},
        **settings.engine_args,
    }


class VllmVlm:
    def __init__(self, settings: VlmSettings) -> None:
        self.settings = settings
        # vLLM reads these as it is imported, and its engine process inherits them.
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")  # The engine's processes are all on this node.
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # A fork hangs if torch has started threads.
        # Greedy requests never use that sampler, and compiling it at warm-up needs a recent nvcc.
        os.environ.setdefault("VLLM_USE_FLASHINFER_SAMPLER", "0")
        try:
            from vllm import LLM

            self._llm = LLM(**engine_arguments(settings))
        except Exception as error:
            raise SetupError(
                f"vLLM cannot start {settings.model}: {error}\nIts log, above, gives the cause. If memory is short, "
                "raise tensor_parallel, set quantization or lower context_tokens. A gated model needs HF_TOKEN, "
                "and MiniCPM-V needs trust_remote_code."
            ) from error
        self._tokenizer = self._llm.get_tokenizer()

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(self._tokenizer.encode(text, add_special_tokens=False)) for text in texts]

    def generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        # When its engine process is killed, as for want of memory, vLLM 0.32 notes the death but waits for ever.
        # An engine with no process of its own (VLLM_ENABLE_V1_MULTIPROCESSING=0) has no such check, and needs none.
        ensure_alive = getattr(self._llm.llm_engine.engine_core, "ensure_alive", None)
        try:
            if ensure_alive is None:
                return self._generate(requests)
            return run_watched(lambda: self._generate(requests), ensure_alive)
        except SetupError:
            raise
        except Exception as error:
            raise EngineDiedError(
                f"The vLLM engine of {self.settings.model} died ({error!r}). Its log gives the cause; "
                "if it ran out of memory, lower gpu_memory_share or context_tokens."
            ) from error

    def _generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        # `LLM.chat` fails a whole batch for one bad request. Queued singly, they still run together.
        refusals = [self._enqueue(request) for request in requests]
        replies = iter(self._collect())
        results = [refusal or next(replies) for refusal in refusals]
        failed = [request for request, result in zip(requests, results, strict=True) if isinstance(result, ItemError)]
        if failed:
            self._probe(max(len(request.images) for request in failed))
        return results

    def _enqueue(self, request: Request) -> ItemError | None:
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams

        images = [{"type": "image_pil", "image_pil": image} for image in request.images]
        try:
            self._llm.enqueue_chat(
                [{"role": "user", "content": [*images, {"type": "text", "text": request.text}]}],
                SamplingParams(
                    temperature=0,
                    max_tokens=request.max_tokens,
                    stop=list(self.settings.stop),
                    structured_outputs=StructuredOutputsParams(json=request.schema),
                ),
                chat_template_kwargs=self.settings.chat_template_kwargs,
                use_tqdm=False,
            )
        except Exception as error:  # noqa: BLE001  Each model's processor raises its own; the probe finds a dead engine.
            return ItemError("vlm_too_long" if means_too_long(str(error)) else "vlm_rejected", str(error)[:300])
        return None

    def _collect(self) -> list[Reply | ItemError]:
        """The replies to what is queued, in the order of queueing."""
        completions = [output.outputs[0] for output in self._llm.wait_for_completion(use_tqdm=False)]
        return [
            ItemError("vlm_unavailable", f"vLLM ended the request with '{completion.finish_reason}'", retryable=True)
            if completion.finish_reason in ("error", "abort")
            else Reply(completion.text, cut_off=completion.finish_reason == "length")
            for completion in completions
        ]

    def _probe(self, image_count: int) -> None:
        result = self._enqueue(probe_request(min(image_count, self.settings.max_images))) or self._collect()[0]
        if isinstance(result, ItemError):
            raise SetupError(
                f"The vLLM engine of {self.settings.model} fails even a plain request ({result.detail}). Unless its "
                "log shows that it died, check processor_kwargs, chat_template_kwargs and max_images."
            )
