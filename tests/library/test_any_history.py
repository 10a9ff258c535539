"""Whatever was imported, corrected, checked, reviewed and removed, a workspace equals one built from what remains."""

import random

import pytest

import xpose_ray
from tests.commands.check.shared import QUICK
from tests.helpers import SMALL_FINDINGS, picture, rows, write_csv
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.reviews import Reviews

# They share no word, since `check` does not catch up on a hit that has no bearing on its post.
STORIES = {
    "ferry": "The Skarn ferry carried 1{} passengers.",
    "whale": "Gullhaven fishermen counted 2{} purple whales.",
    "tram": "Vellmark trams cost 3{} crowns.",
}
COMPARED = {
    "posts": "post_id, text, images",
    "library_pages": "page_id, url, text, published_at",
    "fact_checks": "fact_check_url, claim, rating, reviewed_at",
    "hits": "post_id, route, page_id, replaced_text",
    "excerpts": "post_id, page_id, text",
    "fact_check_matches": "post_id, fact_check_url, rating, confident",
    "stances": "post_id, page_id, text, stance",
    "findings": "post_id, finding, reason",
    "latest_reviews": "post_id, note",
    "unfinished_posts": "post_id",
    "outdated_posts": "post_id",
}


class Desk:
    """Does things to a workspace, and keeps its own account of what should be in it."""

    def __init__(self, folder, settings, seed):
        self.folder, self.settings, self.random = folder, settings, random.Random(seed)
        self.workspace, self.posts, self.pages, self.ratings, self.notes = folder / "workspace", {}, {}, {}, {}
        self.load("pages", [["https://other.example/a", "Leeks boil quickly.", "2025-01-01"]])

    def load(self, format, records):
        header = {
            "posts": ["id", "text", "image"],
            "pages": ["url", "text", "date"],
            "fact-checks": ["url", "claim", "rating", "date"],
        }[format]
        for name in STORIES:
            (self.folder / f"{name}.jpg").write_bytes(picture(name))
        if records:
            file = write_csv(self.folder / f"{format}.csv", header, *records)
            xpose_ray.import_data(format, file, self.workspace, overrides={"imports.replace": True})

    def draw(self):
        """A story, and one of its versions."""
        return self.random.choice(list(STORIES)), self.random.randint(2, 4)

    def import_post(self):
        story, version = self.draw()
        record = [f"{story}-{self.random.randint(1, 2)}", STORIES[story].format(version), f"{story}.jpg"]
        self.posts[record[0]] = record
        self.load("posts", [record])

    def import_page(self):
        story, version = self.draw()
        record = [f"https://news.example/{story}", STORIES[story].format(version), f"2025-03-0{version}"]
        self.pages.setdefault(record[0], {})[version] = record
        self.load("pages", [record])

    def import_rating(self):
        story, version = self.draw()
        rating = ["True", "False"][version % 2]
        record = [f"https://facts.example/{story}", STORIES[story].format(2), rating, f"2025-04-0{version}"]
        self.ratings.setdefault(record[0], {})[version] = record
        self.load("fact-checks", [record])

    def check(self):
        if self.posts:
            posts = [{"id": i, "text": text, "image": self.folder / image} for i, text, image in self.posts.values()]
            unbuilt = open_workspace(self.workspace).query("FROM unfinished_posts")["post_id"].to_pylist()
            asked = [post for post in posts if post["id"] in unbuilt] or posts[:1]
            xpose_ray.check(asked, self.workspace, overrides=self.settings, quiet=True)

    def build(self):
        if self.posts:
            xpose_ray.build(self.workspace, overrides=self.settings, quiet=True)

    def review(self):
        if self.posts:
            post, note = self.random.choice(rows("posts", self.workspace)), str(self.random.random())
            self.notes[post["post_id"], post["text"]] = note
            self.write_note(post, note)

    def write_note(self, post, note):
        reviews = Reviews(open_workspace(self.workspace))
        reviews.save(post, {"note": note}, {"model": None, "verdict": None}, reviews.standing(post)["commit_id"])

    def remove(self):
        kinds = {"posts": self.posts, "pages": self.pages, "fact-checks": self.ratings}
        if items := [(kind, name) for kind, own in kinds.items() for name in own]:
            kind, name = self.random.choice(items)
            del kinds[kind][name]
            self.notes = {post: note for post, note in self.notes.items() if post[0] != name}
            xpose_ray.remove(kind, name, self.workspace)

    def clean(self):
        xpose_ray.clean(self.workspace)

    def afresh(self, folder):
        folder.mkdir()
        fresh = Desk(folder, self.settings, 0)
        fresh.posts = self.posts
        fresh.load("pages", [record for versions in self.pages.values() for record in versions.values()])
        fresh.load("fact-checks", [versions[max(versions)] for versions in self.ratings.values()])
        fresh.load("posts", list(self.posts.values()))
        fresh.build()
        for post in rows("posts", fresh.workspace):
            if note := self.notes.get((post["post_id"], post["text"])):
                fresh.write_note(post, note)
        return fresh

    def contents(self):
        opened = open_workspace(self.workspace)
        tables = {n: opened.query(f"SELECT {own} FROM {n} ORDER BY ALL").to_pylist() for n, own in COMPARED.items()}
        return tables | {"blobs": sorted(file.name for file in self.workspace.glob("blobs/*/*"))}


@pytest.mark.parametrize(
    ("seed", "settings"),
    [(0, QUICK), *(pytest.param(seed, QUICK | SMALL_FINDINGS, marks=pytest.mark.slow) for seed in (2, 3, 4))],
)
def test_any_history_ends_in_what_a_fresh_build_gives(tmp_path, without_ray, seed, settings):
    desk, filled = Desk(tmp_path, settings, seed), set()
    imports = [desk.import_post, desk.import_page, desk.import_rating]
    actions = [
        *imports * 2,
        desk.import_page,
        desk.check,
        desk.build,
        desk.review,
        desk.remove,
        desk.remove,
        desk.clean,
    ]
    for number, catch_up in enumerate([desk.check, desk.build, desk.check]):
        for action in desk.random.sample(actions, len(actions)):
            action()
        catch_up()
        contents = desk.contents()
        assert contents == desk.afresh(tmp_path / str(number)).contents()
        filled |= {name for name, own in contents.items() if own}
    assert filled >= {"posts", "excerpts", "fact_checks"}
