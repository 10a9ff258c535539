"""Pages to excerpts to vectors on one real vLLM, against a plain Ray Data pipeline: python -m benchmarks.stream URL

The plain pipeline is what a user would write: one pool sends the paper's prompt, and a second embeds the replies with
open_clip. Both have the same number of requests in flight and the same encoder, and both times include starting their
actors. Start the server as for `benchmarks.vlm`, whose posts and pages these are.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray.data

from benchmarks.stand_ins import import_items, post_row
from benchmarks.vlm import Post, call, copying_requests, measured, parser, sample, server_and_config
from xpose_ray.commands.build import build_evidence
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.pipelines.cluster import ray_session
from xpose_ray.web.extract import page_row

CLIP = {"architecture": "ViT-B-32-quickgelu", "weights": "openai"}
SETTINGS = {
    **dict.fromkeys(("image_text.enabled", "stances.enabled", "captions.enabled"), False),
    "search": {"text_providers": ["recorded"], "image_providers": []},
    "encoder": {"kind": "open_clip", "clip": CLIP},
}


class Copier:
    def __init__(self, url: str, concurrency: int) -> None:
        self._url, self._threads = f"{url}/chat/completions", ThreadPoolExecutor(concurrency)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        replies = self._threads.map(lambda body: json.loads(call(self._url, json.loads(body))), batch["body"])
        return {"excerpt": [reply["choices"][0]["message"]["content"] for reply in replies]}


class Embedder:
    def __init__(self) -> None:
        import open_clip

        self._model = open_clip.create_model(CLIP["architecture"], pretrained=CLIP["weights"]).eval()
        self._tokenizer = open_clip.get_tokenizer(CLIP["architecture"])

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        import torch

        with torch.inference_mode():
            return {"vector": self._model.encode_text(self._tokenizer(list(batch["excerpt"]))).numpy()}


def plain(server: str, posts: Sequence[Post], config: Config) -> dict[str, Any]:
    vlm, one = config.excerpts.vlm, ray.data.ActorPoolStrategy(size=1)
    rows = [{"body": json.dumps(body)} for body in copying_requests(server, posts, vlm)]
    dataset = ray.data.from_items(rows).map_batches(
        Copier,
        fn_constructor_args=(vlm.base_url, vlm.concurrency),
        batch_size=vlm.concurrency,
        compute=one,
        num_cpus=0.5,
    )
    dataset = dataset.map_batches(Embedder, batch_size=vlm.concurrency, compute=one, num_cpus=1)
    return measured(server, lambda: Counter(vectors=len(dataset.take_all())))


def product(server: str, posts: Sequence[Post], config: Config) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        workspace = open_workspace(folder, create=True)
        with workspace.writing() as run_id:
            for number, post in enumerate(posts):
                post_id, pages = f"p{number}", [page_row(None, "", page, "full") for page in post.pages]
                row = post_row(post_id, post.text) | {"images": [workspace.put_blob(post.unseen_image())]}
                hit = {"post_id": post_id, "route": "text"}
                hits = [hit | {"rank": rank, "page_id": page["page_id"]} for rank, page in enumerate(pages, 1)]
                import_items(workspace, run_id, "posts", {post_id: [row]})
                import_items(workspace, run_id, "recorded_hits", {post_id: hits})
                import_items(workspace, run_id, "pages", {page["page_id"]: [page] for page in pages})

        def build() -> Counter[str]:
            ends = build_evidence(workspace, config, Progress(quiet=True)).stages["excerpts"]
            return Counter({reason or status: units for (status, reason), units in ends.items()})

        return measured(server, build)


def main() -> None:
    options = parser(__doc__)
    options.set_defaults(posts=2)
    arguments = options.parse_args()
    server, config = server_and_config(options, arguments)
    config = with_overrides(config, SETTINGS)
    posts = sample(arguments.data, arguments.posts, arguments.pages_per_post)
    with ray_session("local"):
        ours = product(server, posts, config)
        print("product", ours, flush=True)
        theirs = plain(server, posts, config)
    speedup = round(theirs["seconds"] / ours["seconds"], 2)
    print(json.dumps({"speedup": speedup, "product": ours, "plain": theirs, "pages": sum(len(p.pages) for p in posts)}))


if __name__ == "__main__":
    main()
