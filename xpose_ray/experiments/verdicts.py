"""A model's verdict on every post, kept in the `verdicts` table."""

from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.experiments.models import POSTS_AT_ONCE, Model
from xpose_ray.experiments.post_set import PostSet
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.evidence import EVIDENCE_TEXTS
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

STAGE = "verdicts"


def judge(posts: PostSet, model: Model) -> list[Row]:
    classes, recipe = model.card["classes"], digest(model.name, model.card["recipe"])
    verdicts, workspace = [], posts.workspace
    with workspace.writing() as run_id:
        for start in range(0, len(posts.posts), POSTS_AT_ONCE):
            rows = range(start, min(start + POSTS_AT_ONCE, len(posts.posts)))
            results = []
            for row, by_class, used in zip(
                rows, model.probabilities(posts, rows), _used(posts, rows, model), strict=True
            ):
                probabilities = dict(zip(classes, by_class.tolist(), strict=True))
                verdict = {
                    "post_id": posts.posts[row]["post_id"],
                    "content_id": posts.posts[row]["content_id"],
                    "probabilities": [{"label": name, "probability": p} for name, p in probabilities.items()],
                    "probability": sum(probabilities[name] for name in model.card["misleading"]),
                    "verdict": classes[by_class.argmax()],
                    "model": model.name,
                    "excerpts": used,
                }
                key = digest(recipe, verdict["post_id"], posts.wanted(row))
                results.append((Unit(key, recipe, verdict["post_id"]), Outcome.ok(verdicts=[verdict])))
                verdicts.append(verdict)
            stored = set(workspace.current(STAGE, ["key"], {"model": [model.name]})["key"].to_pylist())
            workspace.publish(run_id, STAGE, [result for result in results if result[0].key not in stored])
    return verdicts


def _used(posts: PostSet, rows: range, model: Model) -> list[list[Row]]:
    """The evidence that each post has left after reranking."""
    post_ids = [posts.posts[row]["post_id"] for row in rows]
    evidence = EVIDENCE_TEXTS[posts.config.data.evidence]
    query = f"SELECT sha256(text) AS id, text FROM ({evidence}) SEMI JOIN wave USING (post_id)"
    texts = {
        row["id"]: row["text"] for row in posts.workspace.query(query, wave=string_table(post_id=post_ids)).to_pylist()
    }
    # The pool holds each post's text route and then its image route.
    pool = [
        e for post_id in post_ids for route in ("text", "image") for e in posts.evidence[post_id] if e["route"] == route
    ]
    slots = posts.examples(rows).top_slots(DetectorSettings(**model.card["detector"]))
    used = [[pool[slot] for slot in post_slots.flatten() if slot >= 0] for post_slots in slots]
    return [
        [{"page_id": e["page_id"], "route": e["route"], "text": texts[e["content_id"]]} for e in post] for post in used
    ]
