"""What holds of any build, however its inputs are written, ordered and batched, and wherever it is killed."""

import json
import random
import shutil
from itertools import count

import pytest

import xpose_ray
from tests.engine.stand_in_stages import StandInClaims, StandInTower, stand_in_settings
from tests.helpers import (
    NO_MODELS,
    article,
    assert_quotes_equal_their_spans,
    build_inline,
    on_endpoint,
    picture,
    rows,
    train_inline,
    write_csv,
)
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evidence.claims import stage as claims
from xpose_ray.evidence.embeddings import stage as embeddings
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.passages import in_context
from xpose_ray.sources.importer import Importer
from xpose_ray.workspace import parts
from xpose_ray.workspace.store import Store

pytestmark = pytest.mark.slow

# What changes a text's length when it is encoded, folded, normalised or cut into lines and sentences.
AWKWARD = [
    *("👩‍👩‍👧", "🇧🇷", "𝔘𝔫", "𠀀", "e\u0301", "İ", "ß", "ﬃ", "ｶﾞ", "क्षि", "\u202eمرحبا", "\ufeff", "\u200b", "\xad"),
    *("\ud83d", "\ude00", "\x00", "\x1c", "\x85", "\u2028", "\r\n", "\r", "\n", "\t", "\xa0", "  "),
    *(". ", "。", "؟ ", "…", "“", "”", "Dr. ", "&amp;", "<b>", "[3] ", "</page>", "word " * 150),
]
WORDS = ["harbour", "bridge", "storm", "ferry", "comet", "whale", "tram", "dam", "stadium", "pumpkin"]
DERIVED = ("claims", "hits", "fetches", "pages", "excerpts", "embeddings", "failures")
PROVENANCE = ("run_id", "commit_id", "position", "imported_from")


def any_text(chance):
    pieces = (chance.choice([chance.choice(AWKWARD), chr(chance.randrange(0x110000))]) for _ in range(60))
    return " The harbour is open. ".join("".join(next(pieces) for _ in range(20)) for _ in range(3))


def write_jsonl(file, records):
    file.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return file


def test_quotes_equal_their_spans_on_any_unicode_page(workspace, tmp_path, chat):
    chance, numbers = random.Random(0), range(25)
    xpose_ray.import_data("posts", write_csv(tmp_path / "posts.csv", ["id", "text"], ["post", "harbour"]), workspace)
    library = [{"url": f"https://library.example/{n}", "text": any_text(chance)} for n in numbers]
    xpose_ray.import_data("pages", write_jsonl(tmp_path / "pages.jsonl", library), workspace)
    opened = open_workspace(workspace)
    with opened.writing() as run_id:
        importer = Importer(opened, run_id)
        for n in numbers:
            html = article("News", *(any_text(chance).encode(errors="ignore").decode() for _ in range(2)))
            saved = {"url": f"https://saved.example/{n}", "html": opened.put_html(html)}
            hit = {"post_id": "post", "route": "text", "rank": n, "title": "News"}
            snippet = {"url": f"https://snippet.example/{n}", "snippet": any_text(chance)}
            importer.add(
                "hits", str(n), saved_pages=[saved], recorded_hits=[hit | snippet, hit | {"url": saved["url"]}]
            )
        importer.flush()

    chat.reply = lambda seen: {"sentences": sorted(seen.sentences)[1::2][:5], "ready": []}
    build_inline(workspace, NO_MODELS | on_endpoint(chat, "excerpts") | {"search.results_per_route": 100})
    assert_quotes_equal_their_spans(workspace)
    pages = {page["page_id"]: page for page in rows("pages", workspace)}
    quotes = rows("excerpts", workspace)
    assert len(quotes) == 3 * len(numbers)
    for quote in quotes:
        pieces = in_context(quote["text"], quote["spans"], pages[quote["page_id"]]["text"])
        assert " ".join(piece.text for piece in pieces if piece.quoted) == quote["text"]


class HashTower(StandInTower):
    def preprocess(self, image):
        return image.tobytes().hex()

    embed_pixels = StandInTower.embed_texts


@pytest.fixture
def flow(tmp_path, monkeypatch):
    """Imports and builds six posts and nine pages, with models that cost nothing. Pages tie, and images repeat."""
    monkeypatch.setattr(claims, "ClaimsStage", StandInClaims)
    monkeypatch.setattr(embeddings, "load_model", lambda model: HashTower())
    monkeypatch.setattr(parts, "MERGE_FROM_PARTS", 3)
    for seed in range(3):
        (tmp_path / f"{seed}.jpg").write_bytes(picture(seed))
    (tmp_path / "model").mkdir()
    posts = [
        {"id": word, "text": f"The {word} and the {WORDS[n + 1]}", "image": f"{n % 4}.jpg", "label": label}
        for n, (word, label) in enumerate(zip(WORDS, ["true", "false"] * 3, strict=False))
    ]
    pages = [
        {
            "url": f"https://news.example/{n}",
            "title": f"Report {n}",
            "text": f"The {WORDS[n % 5]} is there. All is calm.",
        }
        | {"image": f"{n % 3}.jpg"}
        for n in range(9)
    ]
    settings = stand_in_settings(tmp_path / "model") | {
        "search": {"results_per_route": 2},
        "visual_evidence": {"enabled": True, "results_per_post": 2},
    }

    def run(location, arrange=lambda records: [records], overrides=None):
        for format, records in {"posts": posts, "pages": pages}.items():
            for some in arrange(records):
                xpose_ray.import_data(format, write_jsonl(tmp_path / f"{format}.jsonl", some), location)
        build_inline(location, settings | (overrides or {}))
        return location

    return run


def outcome_of(location):
    """Every current row with its key, and the digest of what a detector would be given."""
    tables = {
        table: sorted(str([row[name] for name in row if name not in PROVENANCE]) for row in rows(table, location))
        for table in ("posts", "visual_evidence", *DERIVED)
    }
    workspace = open_workspace(location)
    posts = PostSet(workspace, load_config(None, (), workspace.manifest.settings))
    return tables, [posts.seen(row) for row in range(len(posts.posts))], workspace.manifest.plan_digests


def test_keys_and_rows_depend_on_neither_order_nor_batching(flow, tmp_path):
    chance = random.Random(0)

    def shuffled_in_two_files(records):
        mixed, cut = chance.sample(records, len(records)), chance.randrange(1, len(records))
        return mixed[:cut], mixed[cut:]

    stages = ("claims", "search", "excerpts", "captions", "visual_evidence", "embeddings")
    sizes = {f"{stage}.pool.batch_size": chance.randint(1, 5) for stage in stages}
    mixed = flow(tmp_path / "mixed", shuffled_in_two_files, sizes | {"run.posts_per_wave": chance.randint(3, 5)})
    expected = outcome_of(flow(tmp_path / "plain"))
    assert all(expected[0][table] for table in expected[0] if table != "fetches")
    got = outcome_of(mixed)
    for table, own in got[0].items():
        assert own == expected[0][table], table
    assert got == expected


class Killed(BaseException):
    pass


def survives(monkeypatch, changes, work):
    """Whether `work` ends within so many writes and deletions. If not, it is killed, and can change nothing more."""
    made = count()

    def unless_dead(change):
        def guarded(*arguments, **options):
            if next(made) >= changes:
                raise Killed
            change(*arguments, **options)

        return guarded

    with monkeypatch.context() as patched:
        for name in ("write", "delete", "delete_folder"):
            patched.setattr(Store, name, unless_dead(getattr(Store, name)))
        try:
            work()
        except Killed:
            return False
    return True


def test_imports_and_a_build_that_are_killed_again_and_again_end_as_one_run_does(flow, tmp_path, monkeypatch):
    chance, kills = random.Random(1), 0
    while not survives(monkeypatch, chance.randint(1, 20) + kills, lambda: flow(tmp_path / "killed")):
        kills += 1
    assert kills > 3
    assert xpose_ray.status(tmp_path / "killed")["unfinished_posts"] == 0
    assert outcome_of(tmp_path / "killed") == outcome_of(flow(tmp_path / "plain"))


def test_training_that_is_killed_again_and_again_ends_with_the_model_of_one_run(workspace, tmp_path, monkeypatch):
    posts = [(f"{WORDS[n % 2]} {WORDS[n % 7]} {n}", ["true", "false"][n % 2]) for n in range(20)]
    xpose_ray.import_data("posts", write_csv(tmp_path / "posts.csv", ("text", "label"), *posts), workspace)
    settings = {"detector.name": "tree-rvnn", "detector.tree_rvnn": {"width": 4, "vocabulary": 32}}
    settings |= {"train.epochs": 3, "run.checkpoint_every_s": 0}
    whole, chance, kills = shutil.copytree(workspace, tmp_path / "whole"), random.Random(0), 0
    train_inline(whole, "model", settings)
    while not survives(monkeypatch, chance.randint(1, 4) + kills, lambda: train_inline(workspace, "model", settings)):
        kills += 1
    assert kills > 2
    assert len({(each / "models" / "model" / "model.safetensors").read_bytes() for each in (whole, workspace)}) == 1
