"""Scores the matching of posts to published fact-checks: python -m benchmarks.fact_checks"""

import argparse
import gzip
import json
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import tantivy

import xpose_ray
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.engine.runner import Runner
from xpose_ray.evidence.fact_checks.matching import match_fact_checks, same_claim
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.library.collections import FACT_CHECKS
from xpose_ray.library.index import LibraryIndex
from xpose_ray.library.ratings import is_rated_true
from xpose_ray.library.settings import LibrarySettings
from xpose_ray.library.text_search import TextSearch
from xpose_ray.text.posts import plain_query
from xpose_ray.text.terms import terms
from xpose_ray.workspace.units import Row

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "data" / "fact-checks"
SITE = "https://checks.example/"
SIDES = {"false": False, "mostly false": False, "true": True, "mostly true": True}


def read(file: Path) -> list[Row]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


class Library:
    """One workspace, whose fact-checks are replaced. Its vectors stay, so each is embedded once."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def of(self, fact_checks: Sequence[Row]) -> TextSearch:
        rows = (
            {"url": SITE + f["id"], "claim": f["claim"], "title": f["title"], "summary": f.get("subtitle")}
            for f in fact_checks
        )
        Path(self._folder, "checks.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        for part in Path(self._folder).glob("work/fact_checks/*"):
            part.unlink()
        xpose_ray.import_data("fact-checks", f"{self._folder}/checks.jsonl", f"{self._folder}/work")
        workspace = open_workspace(f"{self._folder}/work")
        index = LibraryIndex(workspace, FACT_CHECKS, LibrarySettings(), ModelPins({}), in_a_hurry=False)
        with workspace.writing() as run_id:
            index.update(Runner(), run_id, Progress())
        return TextSearch(index)


def reciprocal_rank(ids: Sequence[str], post: Row) -> float:
    return next((1 / rank for rank, found in enumerate(ids[:5], 1) if found in post["fact_check_ids"]), 0)


def matched(search: TextSearch, posts: Sequence[Row]) -> Row:
    ranks, right, any_confident, others = [], [], [], []
    models = InferenceModels.pinned(load_config(), ModelPins({}))
    for post in posts:
        matches = match_fact_checks(search, said := "\n".join([post["text"], *post.get("ocr", ())]))
        ids = [match.fact_check["fact_check_url"].removeprefix(SITE) for match in matches]
        close = {found: match.fact_check["claim"] for found, match in zip(ids, matches, strict=True) if match.confident}
        confident = {found for found, claim in close.items() if same_claim(said, claim, models)["confident"]}
        ranks.append(reciprocal_rank(ids, post))
        right.append(not confident.isdisjoint(post["fact_check_ids"]))
        any_confident.append(bool(confident))
        others.append(len(set(ids) - set(post["fact_check_ids"])))
    means: dict[str, Sequence[float]] = {"mrr": ranks, "true_confident": right, "any_confident": any_confident}
    means["others_shown"] = others
    return {"posts": len(posts)} | {name: round(fmean(values), 3) for name, values in means.items()}


def stemmed_bm25(pool: Sequence[Row], posts: Sequence[Row]) -> float:
    """Tantivy's English stemmer and BM25, over each fact-check's claim, title and subtitle."""
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("id", stored=True)
    builder.add_text_field("text", tokenizer_name="en_stem")
    index = tantivy.Index(builder.build())
    writer = index.writer(num_threads=1)
    for each in pool:
        writer.add_document(tantivy.Document(id=each["id"], text=f"{each['claim']} {each['title']} {each['subtitle']}"))
    writer.commit()
    index.reload()
    searcher, ranks = index.searcher(), []
    for post in posts:
        query = index.parse_query(" ".join(terms(plain_query(post["text"]))), ["text"])
        ranks.append(reciprocal_rank([searcher.doc(at)["id"][0] for _, at in searcher.search(query, 5).hits], post))
    return round(fmean(ranks), 3)


def rating_words(ratings: Sequence[Row]) -> Row:
    """Against the classes that X-FACT's authors gave them."""
    pairs = [(SIDES.get(row["label"]), is_rated_true(row["rating"])) for row in ratings]
    return {
        "ratings": len(pairs),
        "clear_read": round(fmean(ours == theirs for theirs, ours in pairs if theirs is not None), 3),
        "reversed": sum(None not in pair and pair[0] != pair[1] for pair in pairs),
        "others_taken_as_clear": round(fmean(ours is not None for theirs, ours in pairs if theirs is None), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parser.add_argument("--posts", type=int, default=100, help="how many tweets to match")
    given = parser.parse_args()
    pool, posts = (read(given.folder / f"checkthat22/{name}.jsonl.gz") for name in ("fact_checks", "posts"))
    # The thresholds were set on every fifth training tweet, and on all of `dev` and `test2021`.
    posts = [
        p for n, p in enumerate(posts) if p["split"] not in ("dev", "test2021") and (n % 5 or p["split"] != "train")
    ]
    posts = random.Random(1).sample(posts, min(given.posts, len(posts)))
    theirs = {found for post in posts for found in post["fact_check_ids"]}
    other_pool, other_posts = (read(given.folder / f"multiclaim-trial/{n}.jsonl.gz") for n in ("fact_checks", "posts"))
    with tempfile.TemporaryDirectory() as folder:
        library = Library(folder)
        result = matched(library.of(pool), posts) | {"bm25_mrr": stemmed_bm25(pool, posts)}
        without = library.of([each for each in pool if each["id"] not in theirs])
        result["confident_without_match"] = matched(without, posts)["any_confident"]
        result["multiclaim"] = matched(library.of([*pool, *other_pool]), other_posts)
    print(json.dumps(result | {"rating_words": rating_words(read(given.folder / "claimreview/ratings.jsonl.gz"))}))


if __name__ == "__main__":
    main()
