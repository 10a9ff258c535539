"""A model run by transformers in this process, held to its schema by xgrammar."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
import xgrammar
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoProcessor,
    AutoTokenizer,
    BatchFeature,
)
from xgrammar.contrib.hf import LogitsProcessor

from xpose_ray.common.hardware import pick_device, pick_dtype
from xpose_ray.common.linear import has_onednn, quantize_linears
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.vlm.base import Reply, Request
from xpose_ray.vlm.prompts import probe_request
from xpose_ray.vlm.settings import VlmSettings


def _load(name: str, sees: bool, source: dict[str, Any]) -> Any:
    """A language model runs in int8 on an x86 CPU, as the inference models do."""
    device, kind = pick_device(), AutoModelForImageTextToText if sees else AutoModelForCausalLM
    if sees or not has_onednn(device):
        return kind.from_pretrained(name, dtype=pick_dtype(device), **source).to(device).eval()
    quantize_linears(model := kind.from_pretrained(name, dtype="auto", **source))
    return model.float().eval()


class TransformersVlm:
    def __init__(self, settings: VlmSettings) -> None:
        self.settings = settings
        source: dict[str, Any] = {"revision": settings.revision, "trust_remote_code": settings.trust_remote_code}
        try:
            self._sees = hasattr(AutoConfig.from_pretrained(settings.model, **source), "vision_config")
            if settings.max_images and not self._sees:
                raise ValueError("It reads only text, so set max_images to 0.")
            preparer: Any = AutoProcessor if self._sees else AutoTokenizer
            self._processor = preparer.from_pretrained(settings.model, **source)
            self._model = model = _load(settings.model, self._sees, source)
            self._tokenizer = self._processor.tokenizer if self._sees else self._processor
            self._tokenizer.padding_side = "left"
            self._end_ids = self._find_end_ids()
            vocabulary = xgrammar.TokenizerInfo.from_huggingface(
                self._tokenizer, vocab_size=model.config.get_text_config().vocab_size, stop_token_ids=self._end_ids
            )
            self._compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=torch.get_num_threads())
        except Exception as error:
            raise SetupError(
                f"transformers cannot load {settings.model} as a chat model: {error}\n"
                "Check the model's name, your access to it (HF_TOKEN), and trust_remote_code."
            ) from error

    def _find_end_ids(self) -> list[int]:
        configured = self._model.generation_config.eos_token_id
        named = self._tokenizer.get_added_vocab()
        ids = [self._tokenizer.eos_token_id, *(named.get(stop) for stop in self.settings.stop)]
        ids += configured if isinstance(configured, list) else [configured]
        return sorted({token for token in ids if token is not None})

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        if not texts:
            return []
        return [len(ids) for ids in self._tokenizer(list(texts), add_special_tokens=False, verbose=False).input_ids]

    def generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        results: dict[int, Reply | ItemError] = {}
        # Not every processor takes a batch whose rows have different numbers of images.
        groups: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        for position, request in enumerate(requests):
            try:
                length = self._measure(request)
                groups[len(request.images), request.max_tokens].append((length, position))
            except ItemError as error:
                results[position] = error
        for group in groups.values():
            positions = [position for _, position in sorted(group)]  # Similar lengths need little padding.
            for start in range(0, len(positions), self.settings.concurrency):
                batch = positions[start : start + self.settings.concurrency]
                results.update(zip(batch, self._run([requests[position] for position in batch]), strict=True))
        return [results[position] for position in range(len(requests))]

    def _measure(self, request: Request) -> int:
        """The request's length in tokens. Trying it alone first keeps a bad one from failing a batch."""
        try:
            self._grammar(request)
            length: int = self._encode([request]).input_ids.shape[1]
        except (ValueError, TypeError, IndexError, OSError, RuntimeError) as error:
            self._check_processor(len(request.images))
            raise ItemError("vlm_rejected", str(error)[:300]) from error
        if length + request.max_tokens > self.settings.context_tokens:
            raise ItemError(
                "vlm_too_long", f"{length} tokens and {request.max_tokens} for the reply exceed context_tokens"
            )
        return length

    def _check_processor(self, image_count: int) -> None:
        try:
            self._encode([probe_request(image_count)])
        except Exception as error:
            raise SetupError(
                f"The processor of {self.settings.model} refuses even a plain request: {error}\n"
                "Check processor_kwargs, chat_template_kwargs and max_images."
            ) from error

    def _grammar(self, request: Request) -> xgrammar.CompiledGrammar:
        # The compiler caches. Free whitespace would let a model emit it until the token cap.
        return self._compiler.compile_json_schema(request.schema, any_whitespace=False)

    def _encode(self, requests: Sequence[Request]) -> Any:
        chats = []
        for request in requests:
            images = [{"type": "image", "image": image} for image in request.images]
            content = [*images, {"type": "text", "text": request.text}] if self._sees else request.text
            chats.append([{"role": "user", "content": content}])
        padding = {"padding": True, **self.settings.processor_kwargs}
        return self._processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **({"processor_kwargs": padding} if self._sees else padding),
            **self.settings.chat_template_kwargs,
        )

    def _run(self, batch: Sequence[Request]) -> list[Reply | ItemError]:
        try:
            return list(self._decode(batch))
        except torch.OutOfMemoryError:
            pass  # Split outside the handler, whose traceback holds on to the tensors.
        except Exception as error:
            raise SetupError(f"{self.settings.model} failed under transformers: {error!r}") from error
        if len(batch) == 1:
            raise SetupError(
                f"One request to {self.settings.model} does not fit the GPU's memory. "
                "Lower context_tokens or max_image_side_px, or choose a smaller model."
            )
        return self._run(batch[: len(batch) // 2]) + self._run(batch[len(batch) // 2 :])

    def _decode(self, batch: Sequence[Request]) -> list[Reply]:
        inputs = BatchFeature(dict(self._encode(batch))).to(self._model.device, dtype=self._model.dtype)
        with torch.inference_mode():
            output = self._model.generate(
                **inputs,
                do_sample=False,
                max_new_tokens=batch[0].max_tokens,
                eos_token_id=self._end_ids,
                pad_token_id=self._tokenizer.pad_token_id,
                logits_processor=[LogitsProcessor([self._grammar(request) for request in batch])],
            )
        return [self._reply(ids) for ids in output[:, inputs.input_ids.shape[1] :].tolist()]

    def _reply(self, ids: list[int]) -> Reply:
        end = next((position for position, token in enumerate(ids) if token in self._end_ids), None)
        text = self._tokenizer.decode(ids[:end], skip_special_tokens=True)
        for stop in self.settings.stop:
            text = text.partition(stop)[0]
        return Reply(text, cut_off=end is None)
