import gzip
import json
from email.mime.image import MIMEImage
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import pytest

import xpose_ray
from tests.helpers import article, picture, rows, table_files, write_csv
from xpose_ray import InputError
from xpose_ray.sources.credibility_lists import read_low_credibility
from xpose_ray.sources.files import File
from xpose_ray.workspace.keys import content_id

BODY = "The harbour of Port Quillon reopened on Monday, after the storm had closed it for a week. Ferries run again."


def warc_record(url, content_type, body, day="2024-05-01"):
    http = f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n\r\n".encode() + body
    header = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\nWARC-Date: {day}T00:00:00Z\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(http)}\r\n\r\n"
    )
    return gzip.compress(header.encode() + http + b"\r\n\r\n")


def test_a_folder_of_html_with_its_images(tmp_path, workspace):
    folder = tmp_path / "pages"
    (folder / "a_files").mkdir(parents=True)
    (folder / "a_files" / "é 1.jpg").write_bytes(picture(1))
    (tmp_path / "outside.jpg").write_bytes(picture(2))
    images = '<img src="a_files/é%201.jpg?v=2"><img src="../outside.jpg">'
    (folder / "a.html").write_bytes(
        article("Harbour", BODY + images, head='<link rel="canonical" href="https://a.example/">')
    )
    (folder / "b.HTM").write_bytes(article("No address", BODY))
    (folder / "empty.html").write_bytes(b"")
    report = xpose_ray.import_data("pages", folder, workspace)
    assert report.counts["pages"] == {"added": 2, "dropped": 1}
    assert rows("pages", workspace, "url", "title", "text", "images") == [
        {"url": "https://a.example/", "title": "Harbour", "text": BODY, "images": [content_id(picture(1))]},
        {"url": None, "title": "No address", "text": BODY, "images": []},
    ]
    before = table_files(workspace)
    assert xpose_ray.import_data("pages", folder, workspace).counts["pages"] == {"unchanged": 3}
    assert table_files(workspace) == before


def test_a_warc_with_its_images_and_a_table_with_its(tmp_path, workspace):
    page = warc_record("https://w.example/news/a", "text/html", article("Harbour", BODY + '<img src="../i.jpg">'))
    (tmp_path / "c.warc.gz").write_bytes(page + warc_record("https://w.example/i.jpg", "image/jpeg", picture(1)))
    (tmp_path / "t.jpg").write_bytes(picture(2))
    table = write_csv(
        tmp_path / "t.csv", ["URL", "Text", "image", "date"], ["https://t.example", BODY, "t.jpg", "2020-01-31"]
    )
    xpose_ray.import_data("pages", [tmp_path / "c.warc.gz", table], workspace)
    pages = {page["url"]: page for page in rows("pages", workspace)}
    assert pages["https://w.example/news/a"]["images"] == [content_id(picture(1))]
    assert pages["https://t.example"]["images"] == [content_id(picture(2))]
    assert pages["https://t.example"]["published_at"].day == 31


def test_a_common_crawl_capture(shared_data, workspace):
    xpose_ray.import_data("pages", shared_data / "warc" / "whirlwind.warc.gz", workspace)
    (page,) = rows("pages", workspace)
    assert page["url"] == "https://an.wikipedia.org/wiki/Escopete"
    assert "Guadalachara" in page["text"]


def test_the_mr2_sample(shared_data, workspace):
    xpose_ray.import_data("mr2", shared_data / "mr2-sample", workspace)
    posts = {post["source_id"]: post for post in rows("posts", workspace)}
    assert (len(posts), posts["430"]["label"], posts["430"]["split"], posts["430"]["language"]) == (
        5,
        "rumour",
        "train",
        "zh",
    )
    assert all(len(post["images"]) == 1 for post in posts.values())
    assert set(rows("recorded_hits", workspace, "route")) == {"text", "image"}
    assert len(rows("saved_pages", workspace)) == 54
    before = table_files(workspace)
    xpose_ray.import_data("mr2", shared_data / "mr2-sample", workspace)
    assert table_files(workspace) == before


def test_an_mr2_download_without_its_items_is_refused(tmp_path, workspace):
    (tmp_path / "mr2" / "train" / "img").mkdir(parents=True)
    with pytest.raises(
        InputError, match=r"dataset_items_train\.json, dataset_items_val\.json, dataset_items_test\.json"
    ):
        xpose_ray.import_data("mr2", tmp_path / "mr2", workspace)


def test_mr2_keys_restart_in_each_split(tmp_path, workspace):
    for split in ("train", "val"):
        paths = {"image_path": f"{split}/0.jpg", "direct_path": f"{split}/d/0", "inv_path": f"{split}/i/0"}
        (tmp_path / f"dataset_items_{split}.json").write_text(
            json.dumps({"0": {"caption": split, "label": 2, **paths}})
        )
    xpose_ray.import_data("mr2", tmp_path, workspace)
    assert rows("posts", workspace, "post_id") == ["train-0", "validation-0"]
    assert rows("posts", workspace, "language") == ["en", "en"]
    assert xpose_ray.status(workspace)["failures"]["import"] == {"image_missing": 2}


@pytest.mark.parametrize(
    ("name", "low", "not_low"),
    [
        ("credibility/cred1_current.csv", "actforamerica.org/news", "actforamerica.org/"),
        ("credibility/mbfc_raw.csv", "100percentfedup.com", "9news.com"),
        ("xpose/mbfc_low_cred.json", "1tv.ru", "9news.com"),
    ],
)
def test_published_credibility_lists(shared_data, name, low, not_low):
    sites = read_low_credibility(File.existing(shared_data / name))
    assert len(sites) > 1000
    assert low in sites
    assert not_low not in sites


@pytest.mark.parametrize(
    "content",
    [
        "Domain;Category;Credibility_Score\nWWW.Bad.example;fake;0,1\ngood.example;reliable;0,7",
        "source,mbfc_credibility_rating\nhttps://bad.example/,Low Credibility\n"
        "good.example,high credibility\nnew.example,",
    ],
)
def test_only_low_ratings_count(content, tmp_path):
    (tmp_path / "list.csv").write_text(content)
    assert read_low_credibility(File.existing(tmp_path / "list.csv")) == ["bad.example"]


@pytest.mark.parametrize(
    "content", ["domain,country\ngood.example,uk", "source,mbfc_credibility_rating\ngood.example,"]
)
def test_a_table_without_ratings_does_not_condemn_every_site(content, tmp_path):
    (tmp_path / "list.csv").write_text(content)
    with pytest.raises(InputError, match=r"no ratings|no low-credibility domain"):
        read_low_credibility(File.existing(tmp_path / "list.csv"))


def test_rows_that_share_a_url_or_have_none_are_all_kept(tmp_path, workspace):
    records = [["https://a.example", "One"], ["https://a.example", "Two"], ["n/a", "Three"], ["n/a", "Four"]]
    xpose_ray.import_data("pages", write_csv(tmp_path / "t.csv", ["url", "text"], *records), workspace)
    assert rows("pages", workspace, "url") == ["https://a.example"] * 2 + [None] * 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", "Sites to avoid\n# A comment\nbad.example  # and another\n\n"),
        ("hosts.txt", "0.0.0.0 bad.example\n"),
        ("excel.txt", "Website\tCredibility\nbad.example\tVERY_LOW\ngood.example\tHigh\n"),
        ("bare.csv", '"bad.example",\n'),
        ("list.json", '[{"domain": "bad.example", "rating": "low"}, {"domain": "good.example", "rating": "high"}]'),
        ("shares.csv", "domain,credibility_score\nbad.example,17%\ngood.example,70%"),
    ],
)
def test_a_credibility_list_however_it_was_saved(name, content, tmp_path):
    (tmp_path / name).write_text(content, encoding="utf-16")
    assert read_low_credibility(File.existing(tmp_path / name)) == ["bad.example"]


def test_ratings_without_a_header_do_not_condemn_every_site(tmp_path):
    (tmp_path / "list.txt").write_text("bad.example\tlow\ngood.example\thigh")
    with pytest.raises(InputError, match="row 1 is more than one domain"):
        read_low_credibility(File.existing(tmp_path / "list.txt"))


def test_what_a_browser_saves_gives_its_page_and_not_its_frames(tmp_path, workspace):
    message = MIMEMultipart("related")
    parts = {
        "https://m.example/news/a": MIMEText(article("Single", BODY + '<img src="i.jpg">').decode(), "html", "utf-8"),
        "https://m.example/news/i.jpg": MIMEImage(picture(), "jpeg"),
        "https://adverts.example/": MIMEText(article("Advert", BODY).decode(), "html"),
    }
    for url, part in parts.items():
        part["Content-Location"] = url
        message.attach(part)
    (tmp_path / "pages" / "b_files").mkdir(parents=True)
    (tmp_path / "pages" / "a.mhtml").write_bytes(message.as_bytes())
    (tmp_path / "pages" / "b.html").write_bytes(article("Complete", BODY))
    (tmp_path / "pages" / "b_files" / "frame.html").write_bytes(article("Advert", BODY))
    xpose_ray.import_data("pages", tmp_path / "pages", workspace)
    assert rows("pages", workspace, "url", "title", "images") == [
        {"url": "https://m.example/news/a", "title": "Single", "images": [content_id(picture())]},
        {"url": None, "title": "Complete", "images": []},
    ]


def test_a_warc_that_was_cut_short_gives_its_whole_pages_and_is_named(tmp_path, workspace):
    whole, cut = (
        gzip.decompress(warc_record(f"https://{n}.example/", "text/html", article(n, BODY * 3))) for n in "ab"
    )
    (tmp_path / "c.warc").write_bytes(whole + cut[:-100])
    report = xpose_ray.import_data("pages", tmp_path / "c.warc", workspace)
    assert "ends in the middle" in report.problems["file_unreadable"][0]
    assert rows("pages", workspace, "title") == ["a"]


def test_a_warc_record_that_was_sent_in_chunks_is_whole(tmp_path, workspace):
    html = article("Harbour", BODY)
    chunked = b"%x\r\n%b\r\n0\r\n\r\n" % (len(html), html)
    record = warc_record("https://a.example/", "text/html\r\ntransfer-encoding: chunked", chunked)
    (tmp_path / "c.warc.gz").write_bytes(record)
    assert not xpose_ray.import_data("pages", tmp_path / "c.warc.gz", workspace).problems
    assert rows("pages", workspace, "text") == [BODY]
