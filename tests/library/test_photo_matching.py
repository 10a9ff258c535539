import random

import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from benchmarks.photo_edits import EDITS, as_shared, banner, screenshot, template, words
from tests.helpers import DEMO
from xpose_ray.common.images import perceptual_hash
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.library.photo_groups import photo_groups
from xpose_ray.library.photo_matching import Photo, match_photos


def scene(seed):
    """Noise at three scales, which has detail everywhere as a photograph does."""
    layers = [Image.frombytes("L", (4 * n, 3 * n), random.Random(seed * n).randbytes(12 * n * n)) for n in (2, 7, 20)]
    coarse, middle, fine = (layer.resize((640, 480), Image.Resampling.BICUBIC) for layer in layers)
    return Image.blend(Image.blend(coarse, middle, 0.45), fine, 0.25).convert("RGB")


@pytest.fixture
def chance():
    return random.Random(3)


def match(one, other, chance):
    return match_photos(*(Photo.of(as_shared(image, chance)) for image in (one, other)))


@pytest.mark.parametrize("kind", EDITS)
def test_an_edited_copy_matches_its_photo_and_no_other(kind, chance):
    edited = EDITS[kind](scene(1), chance, [scene(2), scene(3), scene(4)])
    assert match(edited, scene(1), chance)
    assert not match(edited, scene(5), chance)


def test_the_regions_say_where_the_photo_is_in_each(chance):
    found = match(ImageOps.mirror(scene(1).crop((0, 120, 320, 480))), scene(1), chance)
    assert found.in_one == pytest.approx((0, 0, 1, 1), abs=0.02)
    assert found.in_other == pytest.approx((0, 0.25, 0.5, 1), abs=0.02)


@pytest.mark.parametrize(
    "make",
    [
        lambda seed, chance: screenshot(None, chance),
        lambda seed, chance: screenshot(scene(seed), chance),
        lambda seed, chance: banner(scene(seed), chance, scene(9)),
        lambda seed, chance: template(chance, [scene(8), scene(9)]),
    ],
    ids=["a screenshot of text", "a screenshot of a photo", "a channel's banner", "a meme's template"],
)
def test_a_shared_frame_is_not_the_same_image(make, chance):
    one = make(1, chance)
    assert not match(one, make(2, chance), chance)
    assert match(ImageOps.scale(one, 0.7), one, chance)


def test_a_photo_that_caption_bars_half_hide_is_matched_between_them(chance):
    def with_bars(photo):
        draw = ImageDraw.Draw(photo)
        for top in (0, 330):
            draw.rectangle((0, top, 640, top + 150), "black")
            draw.text((20, top + 50), words(chance, 4).upper(), "white", ImageFont.load_default(40))
        return photo

    assert match(with_bars(scene(1)), scene(1), chance)
    assert not match(with_bars(scene(2)), scene(1), chance)


def test_a_night_photo_is_not_matched_by_its_banner(chance):
    night, day = (banner(photo, random.Random(0), scene(9)) for photo in (scene(1).point(lambda v: v // 12), scene(2)))
    assert not match(night, day, chance)


def test_a_logo_is_not_the_photo(chance):
    assert not match(banner(scene(1), chance, scene(9)), scene(9), chance)


def test_posts_are_grouped_by_their_image_and_not_by_its_frame(workspace, chance):
    opened, first = open_workspace(workspace, create=True), screenshot(None, chance)
    images = [as_shared(each, chance) for each in (first, screenshot(None, chance), ImageOps.scale(first, 0.8))]
    posts = [{"images": [opened.put_blob(data)], "image_hashes": [perceptual_hash(images[0])]} for data in images]
    assert photo_groups(opened, [*posts, {"images": [], "image_hashes": []}]).tolist() == [0, 1, 0, 2]


def test_drawings_that_are_mostly_flat_colour_match_only_their_own_copies():
    posts, pages = (
        {file.stem: Photo.of(file.read_bytes()) for file in DEMO.glob(f"{f}/*.jpg")} for f in ("images", "pages")
    )
    found = {(post, page) for post in posts for page in pages if match_photos(posts[post], pages[page])}
    same_name = {(name, name) for name in ("bridge", "pumpkin", "stadium", "whale")}
    assert found == same_name | {("flood", "flood-2019"), ("lighthouse", "faro")}
