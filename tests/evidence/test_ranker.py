import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xpose_ray.evidence.excerpts import RankerSettings
from xpose_ray.evidence.excerpts.ranker.selector import Ranker
from xpose_ray.text.posts import plain_query

POST = "The ferry Marigold ran aground off Port Quillon, and all 212 passengers were rescued by fishing boats."
FERRY = [
    "Subscribe to our newsletter.",
    "The ferry Marigold ran aground off Port Quillon on Tuesday night.",
    "The weather had been calm all week.",
    "Fishing boats rescued all 212 passengers before dawn.",
    "Our offices are closed on Sundays.",
]
FERRY_ZH = ["欢迎订阅本报。", "周二夜间，金盏花号渡轮在青石港外搁浅，212名乘客全部被渔船救起。", "本报周日休刊。"]
RECIPE = ["Whisk the eggs and the sugar.", "Fold in all of the flour by hand.", "Bake for 40 minutes and let it cool."]
RECIPE_ZH = ["先把鸡蛋和白糖打匀。", "再加入全部面粉。", "烤40分钟后放凉。"]


@pytest.fixture(scope="module")
def ranker():
    return Ranker(RankerSettings())


@pytest.mark.parametrize(
    ("post", "page", "expected"),
    [
        pytest.param(POST, FERRY, [1, 3], id="covers both halves"),
        pytest.param("😱 #MarigoldFerry aground!! https://example.org/newsletter", FERRY, [1], id="tags and links"),
        pytest.param("金盏花号渡轮沉没，无人生还！#青石港#", FERRY_ZH, [1], id="contradicted"),
        pytest.param("一艘渡轮搁浅了，乘客都被渔船救起", [RECIPE[0], FERRY[3]], [1], id="Chinese post"),
        pytest.param(POST, FERRY_ZH, [1], id="Chinese page"),
        pytest.param(POST, RECIPE, [], id="unrelated"),
        pytest.param(POST, RECIPE_ZH, [], id="unrelated in another script"),
        pytest.param("金盏花号渡轮沉没，无人生还！", RECIPE_ZH, [], id="unrelated Chinese"),
        pytest.param(POST, [], [], id="empty page"),
        pytest.param(POST, ["", "* * *"], [], id="wordless page"),
        pytest.param("😱 https://example.org/ferry", FERRY, [], id="wordless post"),
    ],
)
def test_select(ranker, post, page, expected):
    assert ranker.select([post], [page]) == [expected]


def test_page_about_the_end_of_a_long_post_is_quoted(ranker):
    post = "My grandmother grew tomatoes, beans and marrows in her garden every summer of her life. " * 12 + POST
    assert {1, 3} <= set(ranker.select([post], [FERRY])[0])


def test_finds_sentences_deep_in_a_long_page_and_quotes_a_repeat_once(ranker):
    page = [*(f"Lot {n} of the auction was a chair." for n in range(1000, 4000)), *FERRY, *FERRY]
    assert sorted(page[i] for i in ranker.select([POST], [page])[0]) == sorted([FERRY[1], FERRY[3]])


def test_restated_rumour_comes_with_the_lead_that_denies_it(ranker):
    rumour = "The mayor of Port Quillon has sold the old lighthouse to a casino."
    page = ["Port Quillon's lighthouse is not for sale, the council says.", FERRY[0], f"A post reads: {rumour}"]
    assert ranker.select([rumour], [page]) == [[0, 2]]


def test_settings_bound_the_excerpt_and_move_the_threshold():
    lenient = Ranker(RankerSettings(min_relevance=-1), max_sentences=1)
    assert [len(chosen) for chosen in lenient.select([POST, POST], [FERRY, RECIPE])] == [1, 1]


def test_plain_query_keeps_the_words():
    post = "@Port_Quillon #BBCFerryNews 👍🏽 看https://example.org/a?b=1渡轮 awww.no"
    assert plain_query(post) == "Port Quillon BBC Ferry News 看 渡轮 awww.no"


def test_settings_import_without_torch():
    code = "import sys, xpose_ray.evidence.excerpts.ranker, xpose_ray.evidence.stages; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


TEXTS = st.sampled_from([POST, *FERRY, *FERRY_ZH, "ferry\ud800"]) | st.text(max_size=20)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(TEXTS, st.lists(TEXTS, max_size=6)), max_size=3))
@pytest.mark.slow
def test_a_pair_gives_valid_indices_whatever_its_batch(ranker, pairs):
    results = ranker.select([post for post, _ in pairs], [page for _, page in pairs])
    for (post, page), chosen in zip(pairs, results, strict=True):
        assert chosen == sorted(set(chosen) & set(range(len(page))))
        assert [chosen] == ranker.select([post], [page])
