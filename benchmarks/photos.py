"""Searches a library for edits and clips of its photos: python -m benchmarks.photos [../shared/data/verite/images]"""

import argparse
import json
import random
import sys
import tempfile
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from PIL import Image, ImageOps

import xpose_ray
from benchmarks.clip_edits import LAYOUTS, clip
from benchmarks.photo_edits import EDITS, as_shared, banner, screenshot, template
from xpose_ray.common.images import load_image, perceptual_hash
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.progress import Progress
from xpose_ray.engine.runner import Runner
from xpose_ray.errors import ItemError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.library.collections import PHOTOS
from xpose_ray.library.index import LibraryIndex
from xpose_ray.library.photo_search import PhotoSearch
from xpose_ray.library.settings import LibrarySettings
from xpose_ray.sources.clip_files import frame_files
from xpose_ray.text.duplicates import image_groups

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "data" / "verite" / "images"
IN_LIBRARY, FRAMED = 500, 4
HASH_BITS = 10
SHOTS = 3

# Its kind, the image, and the number of the library's photo that it shows.
Query = tuple[str, Image.Image, int | None]


def distinct_photos(folder: Path, chance: random.Random) -> list[Image.Image]:
    """The set has some photos twice, under different names."""
    hashes = {}
    for file in sorted(folder.iterdir()):
        with suppress(ItemError):
            hashes[file] = perceptual_hash(file.read_bytes())
    files = list(dict(zip(image_groups([[looks] for looks in hashes.values()]).tolist(), hashes, strict=True)).values())
    chance.shuffle(files)
    return [ImageOps.contain(load_image(file.read_bytes(), 900), (900, 900)) for file in files]


def lookalikes(
    photos: Sequence[Image.Image], fixed: Sequence[Image.Image], chance: random.Random
) -> Iterator[Image.Image]:
    for photo in photos:
        yield from (screenshot(None, chance), screenshot(photo, chance), banner(photo, chance, fixed[0]))
        yield template(chance, fixed[1:])


def queries(
    present: Sequence[Image.Image], absent: Sequence[Image.Image], each: int, chance: random.Random
) -> Iterator[Query]:
    for kind, edit in EDITS.items():
        for number in chance.sample(range(len(present)), each):
            yield kind, edit(present[number], chance, absent), number
    for photo in chance.sample(absent, each):
        yield "absent", photo, None


def found_in(search: PhotoSearch, data: bytes) -> set[int]:
    return {int(each.page["url"].rpartition("/")[2]) for each in search.find(data)}


def traced_clips(
    search: PhotoSearch, present: Sequence[Image.Image], absent: Sequence[Image.Image], count: int, seed: int
) -> dict[str, object]:
    """Of `count` clips, one shot in three is of a photo in the library. A third as many more clips have none."""
    chance = random.Random(seed)
    figures: dict[str, list[float]] = defaultdict(list)
    for number in range(count + count // 3):
        layout, photos = LAYOUTS[number % len(LAYOUTS)], chance.sample(absent, SHOTS)
        shown = chance.randrange(len(present)) if number < count else None
        if shown is not None:
            photos[chance.randrange(SHOTS)] = present[shown]
        data, ends_s = clip(photos, layout, chance)
        frames = frame_files(data)
        found = {each for jpeg in frames.values() for each in found_in(search, jpeg)}
        figures["wrong"].append(bool(others := sorted(found - {shown})))
        if others:
            print(f"Clip {number} also matched the library's {others}.", file=sys.stderr)
        figures["shots_with_a_frame"].append(len({bisect(ends_s, time_s) for time_s in frames}) / SHOTS)
        figures["frames_per_shot"].append(len(frames) / SHOTS)
        for name in ("recall", f"recall_{layout}") if shown is not None else ():
            figures[name].append(shown in found)
    counts = {"of_library_photos": count, "of_other_photos": count // 3}
    return counts | {name: round(fmean(values), 3) for name, values in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parser.add_argument("--each", type=int, default=20, help="queries of each kind")
    parser.add_argument("--clips", type=int, default=36, help="clips that show a photo of the library")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    chance = random.Random(given.seed)
    photos = distinct_photos(given.folder, chance)
    present, fixed, framed, absent = (
        photos[:IN_LIBRARY],
        photos[-3:],
        photos[-3 - FRAMED : -3],
        photos[IN_LIBRARY : -3 - FRAMED],
    )
    stored = [as_shared(image, chance) for image in [*present, *lookalikes(framed, fixed, chance)]]
    asked = list(queries(present, absent, given.each, chance))
    asked += [("lookalike", image, None) for image in lookalikes(absent[: given.each // 4], fixed, chance)]
    hashes = [int(perceptual_hash(data) or "0", 16) for data in stored]
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(stored):
            Path(folder, f"{number}.jpg").write_bytes(data)
        rows = (f"https://a.example/{number},Page {number},{number}.jpg" for number in range(len(stored)))
        Path(folder, "pages.csv").write_text("\n".join(["url,text,image", *rows]))
        xpose_ray.import_data("pages", f"{folder}/pages.csv", f"{folder}/work")
        workspace, started = open_workspace(f"{folder}/work"), time.perf_counter()
        index = LibraryIndex(workspace, PHOTOS, LibrarySettings(), ModelPins({}), in_a_hurry=False)
        with workspace.writing() as run_id:
            index.update(Runner(), run_id, Progress())
        search, indexed = PhotoSearch(index), time.perf_counter()
        found: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
        for kind, image, shown in asked:
            data = as_shared(image, chance)
            looks = int(perceptual_hash(data) or "0", 16)
            ours = found_in(search, data)
            by_hash = {number for number, other in enumerate(hashes) if (looks ^ other).bit_count() <= HASH_BITS}
            for group in ("all", kind):
                for prefix, numbers in (("", ours), ("hash_", by_hash)):
                    found[group][f"{prefix}wrong"].append(bool(numbers - {shown}))
                    if shown is not None:
                        found[group][f"{prefix}recall"].append(shown in numbers)
        searched = time.perf_counter()
        clips = traced_clips(search, present, absent, given.clips, given.seed)
    kinds = {kind: {name: round(fmean(flags), 3) for name, flags in own.items()} for kind, own in found.items()}
    seconds = {
        "index_s_each": (indexed - started) / len(stored),
        "query_s": (searched - indexed) / len(asked),
    }
    sizes = {"library": len(stored), "queries": len(asked)}
    overall = kinds.pop("all") | sizes | {name: round(s, 2) for name, s in seconds.items()}
    print(json.dumps(overall | {"kinds": kinds, "clips": clips}))


if __name__ == "__main__":
    main()
