"""`import verite`: VERITE's rows, with their recorded search results and published CLIP vectors where present."""

import ast
import io
import re
from collections.abc import Sequence

import numpy as np

from xpose_ray.config import Config
from xpose_ray.encoders.towers import TowerSpec
from xpose_ray.errors import InputError
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post, add_posts
from xpose_ray.sources.tabular.cells import Record
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import read_table
from xpose_ray.workspace.manifest import Tower
from xpose_ray.workspace.units import Row

CLASSES = ("true", "miscaptioned", "out-of-context")
COLUMNS = Columns(
    {"text": ("caption",), "image": ("image_path",), "label": ("label",), "titles": ("captions",)},
    required=("text", "image", "label"),
)
VECTOR_FILES = {modality: f"VERITE_clip_{modality}_embeddings_ViTL14.npy" for modality in ("text", "image")}


def import_verite(importer: Importer, sources: Sequence[File], config: Config) -> None:
    for root in sources:
        if not (root / "VERITE.csv").is_file():
            raise InputError(f"{root.path} has no VERITE.csv. Name the folder that holds it.")
        posts = list(map(_post, read_table(root / "VERITE.csv", COLUMNS, config.imports).whole()))
        titles = _reverse_search_titles(root / "VERITE_with_evidence.csv", config)
        hits = [_hits(root, post, titles.get(post.post_id, ())) for post in posts]
        vectors = _published_vectors(root, len(posts))

        importer.add_classes(CLASSES, config.imports.misleading)
        for post, found in zip(posts, hits, strict=True):
            importer.add("recorded searches", post.post_id, recorded_hits=found)
        if vectors:
            _add_vectors(importer, posts, vectors)
        add_posts(importer, posts, root, origin="VERITE.csv")


def _post(record: Record) -> Post:
    image, label = record.text("image"), record.text("label").lower()
    article = re.search(r"_(\d+)\.\w+$", image)
    if not article or label not in CLASSES:
        raise InputError(f"{record.where} needs an image such as true_12.jpg, and a label of {', '.join(CLASSES)}.")
    # An article's rows share an image or a caption, so they are one group.
    return Post(f"{article[1]}-{label}", record.text("text"), [image], label=label, group_id=article[1])


def _reverse_search_titles(file: File, config: Config) -> dict[str, Sequence[str]]:
    titles: dict[str, Sequence[str]] = {}
    for record in read_table(file, COLUMNS, config.imports).whole() if file.is_file() else ():
        with refusing(f"{record.where}: `captions` is not a list of titles", ValueError, SyntaxError, TypeError):
            titles[_post(record).post_id] = list(map(str, ast.literal_eval(record.fields.get("titles", "[]"))))
    return titles


def _hits(root: File, post: Post, titles: Sequence[str]) -> list[Row]:
    caption = "false" if post.label == "miscaptioned" else "true"
    file = root / f"external_evidence/{caption}_direct_{post.group_id}.json"
    search = {"post_id": post.post_id, "route": "text", "query": post.text}
    with refusing(f"{file.name} is not a list of search results, each with a `link`", KeyError, TypeError):
        by_text = [
            {**search, "rank": rank, "url": item["link"], "title": item.get("title"), "snippet": item.get("snippet")}
            for rank, item in enumerate(file.read_json() if file.is_file() else (), 1)
        ]
    by_image = [{"post_id": post.post_id, "route": "image", "rank": n, "title": t} for n, t in enumerate(titles, 1)]
    return by_text + by_image


def _published_vectors(root: File, posts: int) -> dict[str, np.ndarray]:
    if not all((root / name).is_file() for name in VECTOR_FILES.values()):
        return {}
    vectors = {}
    for modality, name in VECTOR_FILES.items():
        with refusing(f"{name} is not a whole NumPy array", ValueError, EOFError):
            vectors[modality] = np.load(io.BytesIO((root / name).read())).astype(np.float32)
        if len(vectors[modality]) != posts:
            raise InputError(f"{name} has {len(vectors[modality])} vectors for the {posts} rows of VERITE.csv.")
    return vectors


def _add_vectors(importer: Importer, posts: Sequence[Post], vectors: dict[str, np.ndarray]) -> None:
    name = "VERITE's published CLIP ViT-L/14"
    towers = {kind: Tower(encoder=name, modality=kind, space="verite-vit-l-14", unit_length=True) for kind in vectors}
    specs = {kind: TowerSpec.imported(tower) for kind, tower in towers.items()}
    known = importer.workspace.manifest.towers | {specs[kind].recipe: tower for kind, tower in towers.items()}
    importer.workspace.update_manifest(imported_towers=towers, towers=known)
    for number, post in enumerate(posts):
        rows = [
            {
                "content_id": spec.contents({"post_id": post.post_id})[0],
                "recipe": spec.recipe,
                **towers[kind].model_dump(exclude={"space"}),
                "vector": vectors[kind][number].tolist(),
            }
            for kind, spec in specs.items()
        ]
        importer.add("published vectors", post.post_id, embeddings=rows)
    importer.report.notes.append("To use the published vectors, build with --set encoder.kind=imported.")
