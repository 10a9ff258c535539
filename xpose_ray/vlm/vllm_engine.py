"""vLLM's asynchronous engine, owned by this process. A request joins the running batch as soon as it is made."""

import asyncio
import copy
import os
import threading
import uuid
from collections.abc import Sequence
from typing import Any

from xpose_ray.common.event_loop import gather, run_to_end
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.vlm.base import EngineDiedError, Reply, Request
from xpose_ray.vlm.chat_api import means_too_long
from xpose_ray.vlm.prompts import probe_request
from xpose_ray.vlm.settings import VlmSettings

# Twice what a small card runs together. Each holds its processed image in memory.
REQUESTS_AT_ONCE = 512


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
        "disable_log_stats": True,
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
            from vllm.config import StructuredOutputsConfig
            from vllm.engine.arg_utils import AsyncEngineArgs
            from vllm.usage.usage_lib import UsageContext
            from vllm.v1.engine.async_llm import AsyncLLM

            arguments = engine_arguments(settings)
            arguments["structured_outputs_config"] = StructuredOutputsConfig(**arguments["structured_outputs_config"])
            # Unless it is told its use, vLLM sizes a step alike for every card. Its server's sizes suit small ones too.
            self._engine = AsyncLLM.from_engine_args(
                AsyncEngineArgs(**arguments), usage_context=UsageContext.OPENAI_API_SERVER
            )
        except Exception as error:
            raise SetupError(
                f"vLLM cannot start {settings.model}: {error}\nIts log, above, gives the cause. If memory is short, "
                "raise tensor_parallel, set quantization or lower context_tokens. A gated model needs HF_TOKEN, "
                "and MiniCPM-V needs trust_remote_code."
            ) from error
        # A tokenizer must not be used by two threads at once, and the engine uses its own.
        self._tokenizer, self._counting = copy.deepcopy(self._engine.get_tokenizer()), threading.Lock()
        self._slots = asyncio.Semaphore(REQUESTS_AT_ONCE)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        with self._counting:
            return [len(self._tokenizer.encode(text, add_special_tokens=False)) for text in texts]

    def generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        results = run_to_end(gather(map(self._answer, requests)))
        failed = [request for request, result in zip(requests, results, strict=True) if isinstance(result, ItemError)]
        if failed:
            self._probe(max(len(request.images) for request in failed))
        return results

    async def _answer(self, request: Request) -> Reply | ItemError:
        async with self._slots:
            try:
                completion = await self._complete(request)
            except Exception as error:
                if self._engine.errored:
                    raise EngineDiedError(
                        f"The vLLM engine of {self.settings.model} died ({error!r}). Its log gives the cause; "
                        "if it ran out of memory, lower gpu_memory_share or context_tokens."
                    ) from error
                # Each model's processor raises errors of its own.
                cause = str(error) or str(error.__cause__)
                return ItemError("vlm_too_long" if means_too_long(cause) else "vlm_rejected", cause[:300])
        if (ending := completion.finish_reason) in ("error", "abort"):
            return ItemError("vlm_unavailable", f"vLLM ended the request with '{ending}'", retryable=True)
        return Reply(completion.text, cut_off=ending == "length")

    async def _complete(self, request: Request) -> Any:
        from vllm.renderers import ChatParams
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        images = [{"type": "image_pil", "image_pil": image} for image in request.images]
        message = {"role": "user", "content": [*images, {"type": "text", "text": request.text_for_compact_json}]}
        template = {**self.settings.chat_template_kwargs, "add_generation_prompt": True, "tokenize": False}
        renderer = self._engine.renderer
        # The chat template writes the special tokens itself.
        tokenizing = renderer.default_chat_tok_params.with_kwargs(add_special_tokens=False)
        _, (prompt,) = await renderer.render_chat_async(
            [[message]], ChatParams(chat_template_kwargs=template), tokenizing
        )
        sampling = SamplingParams(
            temperature=0,
            max_tokens=request.max_tokens,
            stop=list(self.settings.stop),
            structured_outputs=StructuredOutputsParams(json=request.schema),
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        outputs = [output async for output in self._engine.generate(prompt, sampling, uuid.uuid4().hex)]
        return outputs[-1].outputs[0]

    def _probe(self, image_count: int) -> None:
        result = run_to_end(self._answer(probe_request(min(image_count, self.settings.max_images))))
        if isinstance(result, ItemError):
            raise SetupError(
                f"The vLLM engine of {self.settings.model} fails even a plain request ({result.detail}). "
                "Check processor_kwargs, chat_template_kwargs and max_images."
            )
