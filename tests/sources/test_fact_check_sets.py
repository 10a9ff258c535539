import json
import random
from collections import Counter

import numpy as np
import pytest
from aiohttp import web
from sklearn.feature_extraction.text import TfidfVectorizer

import xpose_ray
from tests.evidence.calls.services import BAD_KEY, KEY, refusal
from tests.helpers import picture, rows, table_files, write_csv, xpose
from tests.web_server import WebServer
from xpose_ray.errors import InputError, SetupError
from xpose_ray.sources.fact_check_set.events import cluster_events, split_events
from xpose_ray.sources.post_rows import Post

SITE = "https://checks.example"
HEADER = ("id", "text", "image", "fact_check_url", "label", "claim", "posted_at")
SIZE = (160, 120)


def claim(text, article, rating):
    review = {"url": f"{SITE}/{article}", "textualRating": rating, "publisher": {"site": "checks.example"}}
    return {"text": text, "claimDate": "2024-05-01T00:00:00Z", "claimReview": [review]}


class FactCheckApi(WebServer):
    """Gives `pages` in turn. A page that is a number is answered with that status."""

    def __init__(self):
        super().__init__(self._answer)
        self.asked = []
        self.pages = [
            [claim("The dam burst", "dam", "Pants on Fire!"), claim("A comet passed", "comet", "MOSTLY-TRUE")],
            [],
            [claim("Trams are free", "week", "False"), claim("Buses are free", "week", "True")],
            [claim("Whales sing", "whale", "Needs salt"), claim(f"A joke at ?key={KEY}", "joke", "Satire")],
        ]

    def _answer(self, request):
        if request.query["key"] != KEY:
            return refusal(BAD_KEY, "factcheck")
        self.asked.append(dict(request.query))
        number = int(request.query.get("pageToken", 0))
        if isinstance(page := self.pages[number], int):
            return web.json_response({"error": {"message": str(request.url)}}, status=page)
        more = {"nextPageToken": str(number + 1)} if number + 1 < len(self.pages) else {}
        return web.json_response(({"claims": page} if page else {}) | more)


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("GOOGLE_FACTCHECK_API_KEY", KEY)
    with FactCheckApi() as server:
        yield server


@pytest.fixture
def run(api, tmp_path, workspace):
    for seed in range(8):
        (tmp_path / f"{seed}.jpg").write_bytes(picture(seed, size=SIZE))

    def run(*posts, more=None, **settings):
        overrides = {f"imports.fact_check_set.{key}": v for key, v in {"publishers": f"{SITE}/", **settings}.items()}
        overrides |= {"search.factcheck": {"base_url": api.url, "calls_per_minute": None}}
        overrides |= {"search.calls": {"retry_wait_s": 0.01, "max_attempts": 2}, **(more or {})}
        files = [write_csv(tmp_path / "posts.csv", HEADER, *posts)] if posts else []
        return xpose_ray.import_data("fact-check-set", files, workspace, overrides=overrides)

    return run


def by_id(workspace, column):
    return {row["post_id"]: row[column] for row in rows("posts", workspace, "post_id", column)}


def test_claims_are_listed_once_and_then_need_no_key(run, api, workspace, monkeypatch):
    assert "has more than 2 pages" in run(max_pages=2).notes[0]
    assert '"Needs salt" (1)' in run().notes[-1]
    assert [asked.get("pageToken") for asked in api.asked] == [None, "1", "2", "3"]
    assert api.asked[0] == {"key": KEY, "reviewPublisherSiteFilter": "checks.example", "pageSize": "100"}
    assert rows("fact_checks", workspace, "claim")[-2:] == ["Whales sing", "A joke at ?key=REDACTED"]

    api.pages[0][0] = claim("The dam burst", "dam", "True")
    run(list_again=True)
    assert rows("fact_checks", workspace, "rating") == ["True", "MOSTLY-TRUE", "False", "True", "Needs salt", "Satire"]
    monkeypatch.delenv("GOOGLE_FACTCHECK_API_KEY")
    before = table_files(workspace)
    run()
    assert (len(api.asked), table_files(workspace)) == (8, before)
    with pytest.raises(SetupError, match=r"GOOGLE_FACTCHECK_API_KEY, which .* is not set"):
        run(queries="dam")


def test_a_failing_api_stops_the_import_and_the_next_one_continues(run, api, workspace, monkeypatch):
    page, api.pages[2] = api.pages[2], 503
    with pytest.raises(SetupError, match=r"page 3 of checks\.example .*provider_unavailable") as error:
        run()
    assert KEY not in str(error.value)
    api.pages[2] = page
    run()
    assert [asked.get("pageToken") for asked in api.asked] == [None, "1", "2", "2", "2", "3"]
    assert len(rows("fact_checks", workspace)) == 6
    monkeypatch.setenv("GOOGLE_FACTCHECK_API_KEY", "not-the-right-key")
    with pytest.raises(SetupError, match="refused the key"):
        run(list_again=True)


def test_posts_get_the_class_of_their_rating_or_a_reason(run, tmp_path, workspace):
    posts = [
        ("link", "Water everywhere", "0.jpg", "http://www.checks.example/dam/?utm_source=x#top"),
        ("words", "a COMET passed!", "1.jpg"),
        ("picked", "Ride for nothing", "2.jpg", f"{SITE}/week", "", "Trams are free"),
        ("own", "Council meets", "3.jpg", "", "Unverified"),
        ("both", "All is free", "4.jpg", f"{SITE}/week"),
        ("salt", "Listen", "5.jpg", f"{SITE}/whale"),
        ("joke", "Ha", "6.jpg", f"{SITE}/joke"),
        ("elsewhere", "The dam burst", "7.jpg", "https://other.example/dam"),
        ("denial", "The dam never burst", "7.jpg"),
    ]
    report = run(*posts)
    labels = {"link": "rumour", "words": "non-rumour", "picked": "rumour", "own": "unverified"}
    assert by_id(workspace, "label") == labels
    assert report.problems == {
        "ratings_disagree": ["both"],
        "rating_unknown": ["salt"],
        "rating_left_out": ["joke"],
        "fact_check_not_listed": ["elsewhere"],
        "no_fact_check": ["denial"],
    }
    assert 'Unknown ratings of your posts: "Needs salt" (1)' in " ".join(report.notes)
    assert json.loads(by_id(workspace, "extra")["link"])["fact_checks"][0]["rating"] == "Pants on Fire!"
    before = table_files(workspace)
    assert run(*reversed(posts)).counts == {"posts": {"unchanged": 9}}
    assert table_files(workspace) == before

    (tmp_path / "ratings.csv").write_text("Rating;Label\nneeds salt;Rumor\nMostly true;leave out\nundecided;\n")
    run(*posts, ratings_file=str(tmp_path / "ratings.csv"))
    del labels["words"]
    assert by_id(workspace, "label") == labels | {"salt": "rumour"}


@pytest.mark.parametrize(
    ("table", "message"),
    [("Odd,maybe", "row 2: the label 'maybe' is not one of"), ("Odd,rumour\nODD!,unverified", "row 3: an earlier row")],
)
def test_a_bad_ratings_table_is_refused_before_any_call(run, api, tmp_path, table, message):
    (tmp_path / "ratings.csv").write_text(f"rating,label\n{table}\n")
    with pytest.raises(InputError, match=message):
        run(ratings_file=str(tmp_path / "ratings.csv"))
    assert api.asked == []


def test_unfit_and_repeated_images_are_dropped(run, tmp_path, workspace):
    for name, seed, size in [("tiny", 10, (120, 99)), ("long", 11, (100, 401)), ("copy", 0, (320, 240))]:
        (tmp_path / f"{name}.png").write_bytes(picture(seed, "PNG", size))
    images = {"bare": "", "tiny": "tiny.png", "long": "long.png", "lost": "no.jpg", "mixed": "tiny.png|1.jpg"}
    posts = [(name, name, image, "", "false") for name, image in images.items()]
    copies = [
        ("a", "Later", "copy.png", "", "false", "", "2024-05-02"),
        ("b", "First", "0.jpg", "", "true", "", "2024-05-01"),
    ]
    report = run(*posts, *copies, publishers=[])
    assert by_id(workspace, "image_sources") == {"b": ["0.jpg"], "mixed": ["1.jpg"]}
    assert {reason: [item.split(":")[0] for item in items] for reason, items in report.problems.items()} == {
        "text_only": ["bare"],
        "image_too_small": ["tiny"],
        "image_too_long": ["long"],
        "image_missing": ["lost"],
        "image_left_out_of_post": ["mixed"],
        "duplicate_image": ["a"],
    }


def test_posts_of_one_story_or_one_fact_check_are_one_event(run, workspace):
    run(
        ("a", "Shark swims along flooded Houston freeway", "0.jpg", "", "false"),
        ("b", "A shark on the Houston freeway, unbelievable", "1.jpg", "", "false"),
        ("c", "Water everywhere", "2.jpg", f"{SITE}/dam"),
        ("d", "Run uphill", "3.jpg", f"{SITE}/dam"),
        ("e", "峨眉山的猴子被关进笼子", "4.jpg", "", "false"),
        ("f", "听说峨眉山的猴子抢游客", "5.jpg", "", "false"),
    )
    event = by_id(workspace, "group_id")
    assert (event["a"], event["c"], event["e"]) == (event["b"], event["d"], event["f"])
    assert len(set(event.values())) == 3


def test_a_set_is_imported_whole_and_keeps_its_ids(run, workspace):
    first, second = ("1", "Water everywhere", "0.jpg", "", "false"), ("2", "Council meets", "1.jpg", "", "true")
    run(first, publishers=[])
    with pytest.raises(InputError, match="name all of its files"):
        run(second)
    with pytest.raises(InputError, match="The id 1 already belongs to a different post"):
        run(("1", *second[1:]))
    assert by_id(workspace, "text") == {"1": "Water everywhere"}
    run(second, publishers=[], more={"imports.withdraw_missing": True})
    assert by_id(workspace, "text") == {"2": "Council meets"}


@pytest.mark.slow
def test_the_command_needs_no_source_only_for_fact_checks(workspace):
    assert "imports.fact_check_set.publishers=SITE" in xpose("import", "fact-check-set", "-w", workspace).stderr
    with pytest.raises(SetupError, match="Name the files or folders"):
        xpose_ray.import_data("posts", [], workspace)


def test_clustering_equals_one_pass_with_stored_centroids():
    words = random.Random(0)
    texts = [" ".join(words.choices([a + b for a in "bcdfghjk" for b in "aeiouxyz"], k=5)) for _ in range(600)]
    sums, expected = [], []
    for vector in TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray():
        cosines = [vector @ total / np.linalg.norm(total) for total in sums]
        if max(cosines, default=0) < 0.4:
            sums.append(0 * vector)
            cosines.append(1)
        expected.append(int(np.argmax(cosines)))
        sums[expected[-1]] += vector
    assert 20 < len(sums) < 300
    assert cluster_events(texts, 0.4).tolist() == expected
    assert cluster_events(["", "🙂"], 0.4).tolist() == [0, 1]


def test_each_class_is_split_8_1_1_and_stays_put_as_the_set_grows():
    sizes = [40, 20, *[5] * 20, *[1] * 140]
    posts = [
        Post(f"{label}{event}-{n}", "", label=label, group_id=f"{label}{event}")
        for label in "ab"
        for event, size in enumerate(sizes)
        for n in range(size)
    ]
    splits = split_events(posts, {})
    shares = {"train": 240, "validation": 30, "test": 30}
    assert Counter((p.label, splits[p.group_id]) for p in posts) == {(c, s): n for c in "ab" for s, n in shares.items()}
    assert split_events(posts[::-1], {}) == splits

    earlier = {post.post_id: splits[post.group_id] for post in posts}
    new = [Post(f"new{n}", "", label="a", group_id="new") for n in range(50)]
    assert split_events([*new, *posts], earlier).items() > splits.items()
    bridged = [Post(post_id, "", group_id="one") for post_id in "xy"]
    assert split_events(bridged, {"x": "test", "y": "train"}) == {"one": "train"}


def test_labelled_posts_that_another_import_stored_are_named(tmp_path, workspace):
    file = write_csv(tmp_path / "p.csv", ["id", "text", "label"], ["1", "The dam burst", "false"])
    xpose_ray.import_data("posts", file, workspace)
    assert xpose_ray.import_data("fact-check-set", file, workspace).problems == {"kept_from_another_import": ["1"]}
