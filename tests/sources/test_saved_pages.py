import base64
import gzip
import io
import zipfile

import pytest
from matplotlib.figure import Figure

import xpose_ray
from tests.helpers import article, picture, rows

STORY = "The harbour authority closed the north pier on Tuesday, and says that repairs will take three weeks. " * 3
HTML = "Content-Type: text/html"


def record(path, body, *headers):
    reply = "\r\n".join(["HTTP/1.1 200 OK", *headers, "", ""]).encode() + body
    head = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: https://a.example/{path}\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(reply)}\r\n\r\n"
    )
    return head.encode() + reply + b"\r\n\r\n"


def other_record(kind, url, body=b"", **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    head = f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\n{lines}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body + b"\r\n\r\n"


def revisit(path, content_type=None, **headers):
    reply = f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n\r\n".encode() if content_type else b""
    http = {"Content_Type": "application/http; msgtype=response"} if content_type else {}
    return other_record("revisit", f"https://a.example/{path}", reply, **http, **headers)


def wacz(*warcs):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for number, records in enumerate(warcs):
            archive.writestr(f"archive/{number}.warc.gz", b"".join(map(gzip.compress, records)))
    return data.getvalue()


def chunked(body):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


@pytest.fixture
def imported(workspace, tmp_path):
    def imported(name, content):
        (tmp_path / name).write_bytes(content)
        report = xpose_ray.import_data("pages", tmp_path / name, workspace)
        return rows("pages", workspace), dict(report.problems)

    return imported


def test_singlefile_gives_its_address_and_its_embedded_photo(imported):
    photo = f'<img src="data:image/jpeg;base64,{base64.b64encode(picture(size=(400, 300))).decode()}">'
    saved = b"<!--\n Page saved with SingleFile \n url: https://a.example/pier \n-->" + article("Pier", STORY, photo)
    (page,), _ = imported("page.html", saved)
    assert (page["url"], len(page["images"])) == ("https://a.example/pier", 1)


def test_an_image_is_found_by_its_srcset_and_its_encoded_name_inside_a_wacz(imported):
    page = article("Pier", STORY, '<img src="small.jpg" srcset="/桟橋.jpg 960w">', head='<meta charset="utf-8">')
    records = record("a", page, HTML), record("%E6%A1%9F%E6%A9%8B.jpg", picture(), "Content-Type: image/jpeg")
    (page,), _ = imported("capture.wacz", wacz(records))
    assert (page["url"], len(page["images"])) == ("https://a.example/a", 1)


@pytest.mark.parametrize("stored", [lambda body: body, gzip.compress, lambda body: chunked(gzip.compress(body))])
def test_a_body_is_read_whether_or_not_the_recorder_undid_its_encodings(imported, stored):
    headers = HTML, "Transfer-Encoding: chunked", "Content-Encoding: gzip"
    (page,), problems = imported("a.warc", record("a", stored(article("Pier", STORY)), *headers))
    assert STORY.strip() in page["text"] and not problems


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_damaged_record_is_counted_and_loses_no_other(imported, pack):
    first, middle, last = (pack(record(name, article(name, STORY), HTML)) for name in "abc")
    pages, problems = imported("a.warc", first + b"\0" * 40 + middle[40:] + last)
    assert [page["title"] for page in pages] == ["a", "c"]
    assert len(problems["file_unreadable"]) == 1


@pytest.mark.parametrize(("text", "problems"), [("The north pier is closed until June.", []), ("", ["no_text"])])
def test_a_pdf_is_read_if_it_has_text(imported, tmp_path, text, problems):
    figure = Figure()
    figure.text(0.1, 0.5, text)
    figure.savefig(tmp_path / "made.pdf", metadata={"Title": "Notice"})
    pages, found = imported("notice.pdf", (tmp_path / "made.pdf").read_bytes())
    assert [(page["title"], page["text"]) for page in pages] == [("Notice", text)] * bool(text)
    assert list(found) == problems


def test_a_record_that_was_cut_short_does_not_run_on_into_the_next(imported):
    first, second = (record(name, article(name, STORY), HTML) for name in "ab")
    pages, problems = imported("a.warc", first[:-200] + second)
    assert ([page["title"] for page in pages], list(problems)) == (["b"], ["file_unreadable"])


def test_a_teaser_for_another_story_is_not_the_pages_photo(imported, tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.jpg").write_bytes(picture(number))
    images = '<img src="0.jpg"><aside><img src="1.jpg"></aside><a href="/today"><img src="2.jpg"></a>'
    (page,), _ = imported("page.html", article("Pier", STORY, images))
    assert page["image_sources"] == ["0.jpg"]


@pytest.mark.parametrize(
    "again",
    [
        revisit("b.jpg", "image/jpeg", WARC_Payload_Digest="sha1:A"),
        revisit("b.jpg", WARC_Refers_To="<urn:uuid:1>"),
        revisit("b.jpg", WARC_Refers_To_Target_URI="https://a.example/a.jpg"),
    ],
    ids=["digest", "id", "address"],
)
def test_a_revisit_has_the_body_of_its_original_in_a_later_file(imported, again):
    names = {"WARC_Payload_Digest": "sha1:A", "WARC_Record_ID": "<urn:uuid:1>"}
    original = other_record("resource", "https://a.example/a.jpg", picture(), Content_Type="image/jpeg", **names)
    page = record("a", article("Pier", STORY, '<img src="b.jpg">'), HTML)
    (page,), problems = imported("capture.wacz", wacz([page, again], [original]))
    assert page["image_sources"] == ["b.jpg"] and not problems


def test_pages_in_resource_and_revisit_records(imported):
    page, headers = article("Pier", STORY), {"Content_Type": "text/html", "WARC_Payload_Digest": "sha1:A"}
    records = [
        other_record("resource", "https://a.example/a", page, **headers),
        other_record("resource", "urn:report:1", article("The crawler's report", STORY), Content_Type="text/html"),
        revisit("b", "text/html", WARC_Payload_Digest="sha1:A"),
        revisit("c", "text/html", WARC_Payload_Digest="sha1:ELSEWHERE"),
    ]
    pages, problems = imported("a.warc", b"".join(records))
    assert [page["url"] for page in pages] == ["https://a.example/a", "https://a.example/b"]
    assert list(problems) == ["original_not_in_archive"]
