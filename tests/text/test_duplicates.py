import random
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xpose_ray.text.duplicates import duplicate_groups, image_groups, is_copy, text_groups

SHARK = "A shark swims down the flooded highway in Houston after the storm"
BRIDGE = "长江大桥今天早上突然倒塌多辆汽车落入江中救援正在进行"


def flipped(bits, places):
    return f"{bits ^ sum(1 << place for place in places):016x}"


def partition(groups, names):
    return {frozenset(name for name, own in zip(names, groups, strict=True) if own == group) for group in set(groups)}


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        (SHARK, f"RT @news_1: {SHARK.upper()} https://t.co/Ab3dE9 pic.twitter.com/x1y2z", True),
        (SHARK, f"{SHARK}, wow", True),
        (SHARK, "A shark was seen off the beach in Sydney after the race", False),
        (BRIDGE, f"http://t.cn/abc{BRIDGE}中", True),
        (BRIDGE, "今天早上长江上的天气很好", False),
        ("", "", False),
        ("https://t.co/a/b/c", "https://t.co/a/b/c", False),
        ("Wow!", "wow", False),
    ],
)
def test_texts_are_alike_apart_from_links_retweet_marks_and_a_few_words(first, second, alike):
    assert text_groups([first, second]).tolist() == [0, 0 if alike else 1]


@settings(deadline=None, max_examples=40)
@given(st.integers(0, 2**64 - 1), st.sets(st.integers(0, 63), max_size=9))
def test_images_are_alike_up_to_six_bits_wherever_they_lie(bits, places):
    assert image_groups([[flipped(bits, ())], [flipped(bits, places)]]).tolist() == [0, int(len(places) > 6)]


def test_a_text_or_any_one_image_joins_posts_and_blanks_join_none():
    texts = [SHARK, SHARK, "", "", "", ""]
    hashes = [[], ["0" * 16], ["f" * 16, "0" * 15 + "3"], [None], [None], []]
    assert duplicate_groups(texts, hashes).tolist() == [0, 0, 0, 1, 2, 3]
    assert duplicate_groups([], []).tolist() == []


def test_the_groups_do_not_depend_on_the_order():
    chance = random.Random(0)
    texts = [" ".join(chance.sample("abcdefghijklmnopqr", 9)) for _ in range(400)]
    hashes = [[flipped(0, chance.sample(range(64), 8))] for _ in texts]
    order = chance.sample(range(400), 400)
    groups = duplicate_groups(texts, hashes)
    assert 20 < len(set(groups)) < 380
    shuffled = duplicate_groups([texts[n] for n in order], [hashes[n] for n in order])
    assert partition(shuffled, order) == partition(groups, range(400))


def test_thousands_that_share_an_image_or_a_text_are_not_compared_in_pairs():
    chance = random.Random(0)
    texts = [f"{SHARK} {n}" for n in range(5000)] + [f"{n} {n + 10**5} {n + 10**6}" for n in range(15000)]
    hashes = [[f"{chance.getrandbits(64):016x}"] for _ in range(15000)]
    hashes += [[flipped(0, chance.sample(range(64), 3))] for _ in range(5000)]
    start = time.process_time()
    sizes = np.bincount(duplicate_groups(texts, hashes))
    assert time.process_time() - start < 10
    assert sizes.tolist() == [5000, *[1] * 10000, 5000]


@pytest.mark.parametrize(
    ("post", "excerpt", "copied"),
    [
        (f"RT @a: {SHARK} https://t.co/x", f"“{SHARK.lower()}.”", True),
        (SHARK, "swims down the flooded highway", True),
        (SHARK, f"{SHARK} | Viral", True),
        (BRIDGE, BRIDGE[:12], True),
        (SHARK, SHARK.replace("swims", "never swims"), False),
        (SHARK, f"{SHARK}, a post says, but the picture is a montage.", False),
        (SHARK, "Houston", False),
        ("", "", False),
    ],
)
def test_a_copy_adds_nothing_to_the_post(post, excerpt, copied):
    assert is_copy(post, excerpt) is copied
