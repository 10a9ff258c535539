"""Models, and HTML extraction, that compute next to nothing.

Earlier releases run with these too, and they are imported while the product's own modules are only half imported. So
nothing of the product is imported at the top.
"""

import hashlib
import json
import re
import string
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.black_box.replica_log import ReplicaLog

if TYPE_CHECKING:
    from PIL import Image

    from xpose_ray.vlm.base import Reply, Request
    from xpose_ray.vlm.settings import VlmSettings
    from xpose_ray.web.extract import Article

QUOTED_SENTENCES = 2
ENTAILED, CONTRADICTED = 0.9, 0.02


def resolve_revision(repository: str, *_: object) -> str:
    return hashlib.sha1(repository.encode()).hexdigest()


def check_setup(*_: object, **__: object) -> None:
    """There is no engine to look for."""


class OcrEngine:
    """Finds one line, and reads enough words to count as a statement, and other words in each image."""

    CHARACTERS = ("blank", *string.ascii_letters, *string.digits, ".", " ")

    def __init__(self, **_: object) -> None:
        self.text_rec = SimpleNamespace(session=self._steps, postprocess_op=SimpleNamespace(character=self.CHARACTERS))

    def __call__(self, pixels: np.ndarray, **_: object) -> SimpleNamespace:
        height, width = pixels.shape[:2]
        box = np.array([(0, 0), (width, 0), (width, height), (0, height)])
        return SimpleNamespace(boxes=[box], txts=[self._text(pixels)])

    def _text(self, pixels: np.ndarray) -> str:
        return f"The harbour ferry carried {zlib.crc32(pixels.tobytes())} passengers north."

    def _steps(self, pixels: np.ndarray) -> np.ndarray:
        classes = [index for character in self._text(pixels) for index in (self.CHARACTERS.index(character), 0)]
        return np.eye(len(self.CHARACTERS))[np.newaxis, classes]


class Encoder:
    """Stands in for CLIP's towers and for the sentence encoder."""

    def __init__(self, _: object) -> None:
        """There is nothing to load."""

    def preprocess(self, image: "Image.Image") -> bytes:
        return image.tobytes()

    def embed_pixels(self, contents: Sequence[bytes]) -> np.ndarray:
        digests = b"".join(hashlib.sha256(content).digest() for content in contents)
        vectors = np.frombuffer(digests, np.int8).reshape(len(contents), -1).astype(np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self.embed_pixels([text.encode() for text in texts])

    embed = embed_texts


class Ranker:
    def __init__(self, *_: object) -> None:
        """There is nothing to load."""

    def select(self, posts: Sequence[str], pages: Sequence[Sequence[str]], ties: object = ()) -> list[list[int]]:
        return [list(range(min(len(page), QUOTED_SENTENCES))) for page in pages]


class Roles:
    """Every sentence is a plain statement, and is about every other."""

    def __init__(self, _: object) -> None:
        """There is nothing to load."""

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.ones((len(texts), 1), np.float32)

    def role(self, sentence: str) -> str:
        return "statement"

    def disowns(self, sentence: str) -> bool:
        return False

    def frames(self, sentence: str) -> SimpleNamespace:
        return SimpleNamespace(hearsay=0, debunk=0, imitation=0, depiction=0, order=0)


class InferenceModel:
    def __init__(self, _: object) -> None:
        """There is nothing to load."""

    def score(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        return np.tile(np.array([ENTAILED, CONTRADICTED], np.float32), (len(pairs), 1))


class Extractor:
    """Reads only the pages that `services` serves."""

    def __init__(self, *_: object) -> None:
        """There is no child process."""

    def start(self) -> None:
        """There is no child process."""

    def close(self) -> None:
        """There is no child process."""

    def extract(self, html: bytes, url: str | None) -> "Article":
        from xpose_ray.web.extract import Article
        from xpose_ray.web.page_dates import PageDates

        title, *paragraphs = re.findall("<(?:title|p)>([^<]*)", html.decode())
        return Article(title, "\n".join(paragraphs), PageDates(), None)


class WaitingVlm:
    """Serves one request every `engine_args.request_s` seconds, however many threads ask.

    Given `engine_args.log_folder`, it notes there what it has served.
    """

    def __init__(self, settings: "VlmSettings") -> None:
        self.settings = settings
        arguments: dict[str, Any] = settings.engine_args
        self._request_s = arguments["request_s"]
        self._log = ReplicaLog(arguments["log_folder"]) if "log_folder" in arguments else None
        self._lock, self._free_at = threading.Lock(), 0.0

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(text) // 4 for text in texts]

    def generate(self, requests: Sequence["Request"]) -> list["Reply"]:
        from xpose_ray.vlm.base import Reply

        # Turns are booked ahead, so that a thread that wakes late does not slow the replica.
        with self._lock:
            start = max(time.time(), self._free_at)
            self._free_at = replied_at = start + len(requests) * self._request_s
        replies = []
        for number, request in enumerate(requests, 1):
            served_at, digest = start + number * self._request_s, hashlib.sha1(request.text.encode()).hexdigest()[:16]
            answer = stand_in_answer(request.schema, partial("The ferry {} has sailed".format, digest))
            replies.append(Reply(json.dumps(answer)))
            time.sleep(max(served_at - time.time(), 0))
            if self._log:
                self._log.add(digest, served_at, replied_at)
        return replies


def stand_in_answer(schema: dict[str, Any], words: Callable[[], str]) -> dict[str, Any]:
    """A valid answer to any of a build's requests, in which each free text is what `words` gives."""
    fields = schema["properties"]
    if "sentences" in fields:
        return {"sentences": list(range(1, QUOTED_SENTENCES + 1)), "stance": "supports"}
    if "finding" in fields:
        return {"quotes": [1], "finding": "supported"}
    return {name: [words()] if field["type"] == "array" else words() for name, field in fields.items()}
