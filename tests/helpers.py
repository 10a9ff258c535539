import csv
import io
import json
import random
import subprocess
import sys
from pathlib import Path

from PIL import Image

import xpose_ray
from xpose_ray.commands.build import plan_build
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.engine.runner import Runner
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.stages import STAGE_TABLES, open_workspace
from xpose_ray.training.models import save_model
from xpose_ray.training.sweep import candidate, run_here
from xpose_ray.workspace.schemas import CORE_TABLES

DEMO = Path(xpose_ray.__file__).parent / "demo_data"
SCHEMAS = {name: table.schema for name, table in (CORE_TABLES | STAGE_TABLES).items()}
NO_MODELS = {"claims.enabled": False, "excerpts.enabled": False, "embeddings.enabled": False}
SMALL_INFERENCE_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
FINDINGS = {"image_text.enabled": True, "stances.enabled": True, "library.vectors": True}
SMALL_FINDINGS = FINDINGS | {f"stances.{name}.model": SMALL_INFERENCE_MODEL for name in ("english", "multilingual")}
# For another process or another preset. The default preset has these in the tests' own process.
NO_FINDINGS = dict.fromkeys(FINDINGS, False)
ONLY_CLAIMS = {f"{stage}.enabled": False for stage in ("search", "fetch", "excerpts", "captions", "embeddings")}


def rows(table, workspace, *columns):
    found = xpose_ray.read(table, workspace, columns=columns or None).to_pylist()
    return [row[columns[0]] for row in found] if len(columns) == 1 else found


def write_csv(file, *records):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(records)
    return file


def picture(seed=0, format="JPEG", size=(96, 64)):
    blocks = Image.frombytes("RGB", (6, 4), random.Random(seed).randbytes(72))
    data = io.BytesIO()
    blocks.resize(size, Image.Resampling.BICUBIC).save(data, format)
    return data.getvalue()


def article(title, *paragraphs, head=""):
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return f"<html><head><title>{title}</title>{head}</head><body><article>{body}</article></body></html>".encode()


def import_demo(workspace):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    xpose_ray.import_data("pages", DEMO / "pages", workspace)


def import_posts_with_a_page_each(workspace, folder):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    pages = [
        (post["post_id"], f"https://news.example/{post['post_id']}", f"Reporters confirm it: {post['text']}")
        for post in rows("posts", workspace)
    ]
    xpose_ray.import_data("pages", write_csv(folder / "pages.csv", ("post_id", "url", "text"), *pages), workspace)


def two_replicas_behind_a_pool(server):
    """Settings for those posts: a pool up to the pages, two excerpt replicas, and a pool that gives the findings."""
    recorded = {f"search.{route}_providers": "recorded" for route in ("text", "image")}
    pools = {"excerpts.pool.replicas": 2, "excerpts.pool.batch_size": 2, "stances.pool.gpus": 0}
    pools |= {f"{stage}.pool.cpus": 1 for stage in ("claims", "excerpts", "stances")}
    off = {"captions.enabled": False, "embeddings.enabled": False}
    return on_endpoint(server, "claims", "excerpts") | SMALL_FINDINGS | recorded | pools | off


def as_options(settings):
    return [f"--set={key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]


def on_endpoint(server, *stages):
    """Settings that put the stages' VLM on a ChatServer."""
    vlm = {"backend": "endpoint", "model": "test-vlm", "base_url": server.base_url, "max_attempts": 1}
    settings = {f"{stage}.vlm": vlm for stage in stages} | {f"{stage}.enabled": True for stage in stages}
    return settings | ({"excerpts.selector": "vlm"} if "excerpts" in stages else {})


def build_inline(location, overrides=(), preset=None):
    workspace = open_workspace(location)
    config = load_config(preset, overrides, workspace.manifest.settings)
    with workspace.writing() as run_id:
        return plan_build(workspace, config).run(run_id, Runner(), Progress(quiet=True))


def make_stage(name, workspace, config):
    return Context(workspace, config, ModelPins({})).stage(name)


def train_inline(location, name, overrides=()):
    workspace = open_workspace(location)
    posts = PostSet(workspace, load_config(None, overrides, workspace.manifest.settings))
    chosen = candidate(posts, posts.config)
    run_here(posts, [chosen.trial])
    return save_model(posts, chosen, name)


def count(report, stage, status):
    return sum(units for (ended, _), units in report.stages[stage].items() if ended == status)


def table_files(workspace):
    return sorted(path.relative_to(workspace) for path in Path(workspace).glob("*/*.parquet"))


def xpose(*arguments, **options):
    command = [sys.executable, "-m", "xpose_ray", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def assert_quotes_equal_their_spans(workspace):
    texts = {page["page_id"]: page["text"] for page in rows("pages", workspace)}
    quotes = [row for row in rows("excerpts", workspace) if row["kind"] == "quote"]
    assert quotes
    for quote in quotes:
        assert quote["text"] == " ".join(texts[quote["page_id"]][s["start"] : s["end"]] for s in quote["spans"])
