import json

import pytest

import xpose_ray
from tests.helpers import NO_MODELS, build_inline, picture, write_csv
from tests.stand_in import TINY_CLIP
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.audit.report import audit, audit_summary, audit_text
from xpose_ray.evidence.stages import open_workspace

pytestmark = pytest.mark.slow

PLANTED = {
    "same_post_across_splits": 1,
    # The post that comes twice repeats its image and its text too.
    "duplicate_images_across_splits": 3,
    "duplicate_texts_across_splits": 2,
    "same_event_across_splits": 4,
    "conflicting_labels": 1,
    "later_evidence": 2,
    "fact_check_evidence": 1,
    "copied_evidence": 1,
}
QUOKKAS = "Hundreds of quokkas stormed the Rottnest ferry terminal on Sunday morning"
UNFILTERED = [
    *(f"data.{name}=true" for name in ("later_pages", "fact_checks", "copies")),
    *("data.conflicting_labels=keep", "data.group_duplicates=false"),
]


def audited(location, *settings, shortcuts=False):
    workspace = open_workspace(location)
    return audit(
        workspace, load_config(None, [*UNFILTERED, *settings], workspace.manifest.settings), shortcuts=shortcuts
    )


def import_posts(folder, posts):
    file = write_csv(folder / "posts.csv", list(posts[0]), *(post.values() for post in posts))
    xpose_ray.import_data("posts", file, folder / "workspace")
    return folder / "workspace"


def plain_posts(folder):
    """Thirty with nothing in common: twenty to train on, and five each for validation and test."""
    for n in range(30):
        (folder / f"{n}.jpg").write_bytes(picture(n))
    splits = ["train"] * 20 + ["validation"] * 5 + ["test"] * 5
    return [
        {
            "id": f"p{n}",
            "text": f"{n}01 {n}02 {n}03",
            "image": f"{n}.jpg",
            "label": ["real", "fake"][n % 2],
            "split": split,
            "group_id": f"event{n}",
            "posted_at": "2024-05-10",
        }
        for n, split in enumerate(splits)
    ]


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaky")
    posts = plain_posts(folder)
    posts[20] |= {"text": posts[0]["text"], "image": "0.jpg"}
    (folder / "larger.png").write_bytes(picture(1, "PNG", (300, 200)))
    posts[21]["image"] = "larger.png"
    posts[27]["image"] = "23.jpg"
    posts[22]["text"] = f"RT @someone: {posts[2]['text']} https://t.co/abc"
    for n in (3, 24, 25, 26, 29):
        posts[n]["group_id"] = "\x1b[31mflood"
    posts[5] |= {"text": posts[4]["text"], "image": "4.jpg"}
    posts[6]["text"] = QUOKKAS
    location = import_posts(folder, posts)
    pages = [
        ("https://a.example/1", f"{QUOKKAS}.", "2024-05-01"),
        ("https://www.snopes.com/quokkas", "No quokkas stormed the Rottnest ferry, its captain says.", "2024-05-12"),
        ("https://b.example/2", "The Rottnest ferry terminal reopened, with quokkas looking on.", "2024-05-11"),
        ("https://c.example/3", "Quokkas often wait at the Rottnest ferry terminal for crumbs.", "2024-05-10"),
        ("https://d.example/4", "Take the ferry to Rottnest to see the quokkas in the morning.", ""),
    ]
    xpose_ray.import_data("pages", write_csv(folder / "pages.csv", ["url", "text", "published_at"], *pages), location)
    build_inline(
        location,
        {"claims.enabled": False, "excerpts.selector": "lead", "encoder.kind": "open_clip", "encoder.clip": TINY_CLIP},
    )
    return location


def test_every_planted_leak_is_counted(leaky):
    report = json.loads(json.dumps(audited(leaky, shortcuts=True)))
    assert {name: report[name] for name in report["findings"]} == PLANTED
    assert (report["later_evidence_share"], report["same_day_evidence"], report["undated_evidence"]) == (0.4, 1, 1)
    assert report["findings"]["same_post_across_splits"]["examples"][0]["post_ids"] == ["p20", "p0"]
    assert report["not_measured"] == {}
    assert "ViT-S-32-alt" in report["shortcuts"]["image_alone"]["model"]

    text = audit_text(report)
    assert "1 of 28 posts occur under two labels" in text
    assert "[31mflood" in text
    assert "\x1b" not in text
    assert "2 of 5 excerpts are later than their post (40.0%): --set data.later_pages=false" in audit_summary(report)


def test_the_defaults_leave_only_the_leaks_of_the_posts_own_split(leaky):
    report = xpose_ray.audit(leaky, shortcuts=False)
    assert [name for name in PLANTED if report[name]] == list(PLANTED)[:4]


@pytest.mark.parametrize("name", PLANTED)
def test_the_setting_that_a_finding_names_removes_it(leaky, name):
    settings = audited(leaky)["findings"][name]["settings"]
    # With this much held out, a split that ignored the duplicates would part some.
    report = audited(leaky, *settings, "data.test_share=0.4", "data.validation_share=0.3")
    assert report[name] == 0
    assert all(report["posts_by_split"].values())


def test_the_audited_split_is_the_one_that_training_gets(leaky):
    settings = ["data.split=grouped", "data.group_duplicates=true", "data.conflicting_labels=drop"]
    report, workspace = audited(leaky, *settings), open_workspace(leaky)
    rows = PostSet(workspace, load_config(None, settings, workspace.manifest.settings)).rows
    assert {split: sum(counts.values()) for split, counts in report["posts_by_split"].items()} == {
        split: len(own) for split, own in rows.items()
    }
    assert (report["posts"], report["posts_left_out"]) == (28, 2)


def test_an_unbuilt_workspace_is_audited_as_far_as_it_goes(tmp_path):
    report = audited(import_posts(tmp_path, plain_posts(tmp_path)), shortcuts=True)
    assert [report[name] for name in PLANTED] == [0] * 5 + [None] * 3
    assert list(report["shortcuts"]) == ["majority", "text_alone", "image_alone", "metadata_alone"]
    assert "copied evidence: there are no excerpts; run `xpose build`" in audit_text(report)
    assert audit_summary(report).startswith("Audit: no leaks found (5 of 8 checks could run")
    assert "The validation split has only 5 posts" in audit_text(report)


@pytest.mark.parametrize(
    ("shortcut", "giveaway"),
    [
        ("text_alone", lambda n: {"text": ["calm news", "huge hoax"][n % 2]}),
        ("image_alone", lambda n: {"image": f"{n % 2}.jpg"}),
        ("metadata_alone", lambda n: {"posted_at": f"202{n % 2}-05-10"}),
    ],
)
def test_a_shortcut_scores_only_when_its_input_gives_the_label_away(tmp_path, shortcut, giveaway):
    alike = {"text": "some news", "image": "0.jpg"}
    # The test posts say the opposite, which no score may show.
    posts = [post | alike | giveaway(n + (n >= 25)) for n, post in enumerate(plain_posts(tmp_path))]
    report = audited(import_posts(tmp_path, posts), shortcuts=True)
    assert audit_text(report).count("does not show that it uses evidence") == 1
    found = report["shortcuts"]
    assert found.pop(shortcut)["macro_f1"] == 100
    assert max(score["macro_f1"] for score in found.values()) < 40


def test_similarities_find_evidence_that_echoes_only_the_true_posts(tmp_path):
    posts = plain_posts(tmp_path)
    location = import_posts(tmp_path, posts)
    texts = [post["text"] if post["label"] == "real" else f"Nobody has heard of {post['text']} here" for post in posts]
    pages = [(f"https://a.example/{n}", text) for n, text in enumerate(texts)]
    xpose_ray.import_data("pages", write_csv(tmp_path / "pages.csv", ["url", "text"], *pages), location)
    build_inline(
        location,
        {"claims.enabled": False, "excerpts.selector": "lead", "encoder.kind": "open_clip", "encoder.clip": TINY_CLIP},
    )
    report = audited(location, shortcuts=True)
    assert report["shortcuts"]["similarities_alone"]["macro_f1"] == 100
    assert report["not_measured"] == {"later_evidence": "no excerpt and its post are both dated"}


def test_a_split_that_cannot_be_made_leaves_the_other_findings(tmp_path):
    location = import_posts(tmp_path, [{"id": n, "text": "one post", "label": n} for n in ("real", "fake")])
    build_inline(location, NO_MODELS)
    report = audited(location, "data.split=chronological", shortcuts=True)
    assert (report["conflicting_labels"], report["same_post_across_splits"], report["shortcuts"]) == (1, None, {})
    assert "A chronological split needs dates" in audit_text(report)


@pytest.mark.parametrize(
    ("images", "conflicts"),
    [(("a.jpg", "b.jpg"), 0), (("a.jpg", ""), 0), (("broken.jpg", "a.jpg"), 0), (("a.jpg", "a.jpg"), 1)],
)
def test_images_that_could_not_be_had_still_tell_two_posts_apart(tmp_path, images, conflicts):
    (tmp_path / "broken.jpg").write_bytes(b"no image")
    labelled = zip(("real", "fake"), images, strict=True)
    posts = [{"id": label, "text": "One caption", "image": image, "label": label} for label, image in labelled]
    location = import_posts(tmp_path, posts)
    assert audited(location)["conflicting_labels"] == conflicts
    assert audited(location, "data.conflicting_labels=drop")["posts_left_out"] == 2 * conflicts


def test_posts_without_labels_are_refused(tmp_path):
    with pytest.raises(xpose_ray.SetupError, match="no labelled posts"):
        audited(import_posts(tmp_path, [{"text": "one post"}]))


def test_x_poses_public_files_have_conflicting_labels_and_later_evidence(shared_data, workspace):
    xpose_ray.import_data("xpose", shared_data / "xpose", workspace)
    report = audited(workspace, shortcuts=True)
    assert report["conflicting_labels"] == 89
    assert (report["later_evidence"], report["evidence"], report["later_evidence_share"]) == (10669, 22226, 0.48)
    assert list(report["shortcuts"]) == ["majority", "metadata_alone"]
    assert report["copied_evidence"] is report["fact_check_evidence"] is report["duplicate_texts_across_splits"] is None

    mended = audited(workspace, *(setting for found in report["findings"].values() for setting in found["settings"]))
    assert {finding["count"] for finding in mended["findings"].values()} == {0}


def test_a_random_split_of_mediaeval_shares_its_images(shared_data, workspace):
    xpose_ray.import_data("mediaeval", shared_data / "mediaeval", workspace)
    shared = audited(workspace, "data.split=random")["findings"]["duplicate_images_across_splits"]
    assert shared["share"] > 0.85
    by_event = audited(workspace, *shared["settings"])
    assert by_event["duplicate_images_across_splits"] == 0
    assert "The test split has no real posts" in audit_summary(by_event)
