"""The whole job in the browser: the library, checks, their results and corrections. One server does for all."""

import base64
import csv
import io
import json
import re
import socket

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.commands.check.shared import DAM
from tests.helpers import DEMO, as_options, picture, rows
from tests.reviewing.newsroom import serving
from tests.reviewing.test_in_chromium import assert_fits_a_phone
from tests.sites import LEAD, ON_LOOPBACK, Site
from tests.sources.test_clips import film, shots

pytestmark = pytest.mark.slow

GIVE_PHOTO = """(target, [kind, photo]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(photo), (c) => c.charCodeAt(0))], "a.jpg", { type: "image/jpeg" }));
    const event = kind === "drop" ? new DragEvent(kind, { dataTransfer: data, bubbles: true })
        : new ClipboardEvent(kind, { clipboardData: data, bubbles: true });
    target.dispatchEvent(event);
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("empty") / "workspace"


@pytest.fixture(scope="module")
def service(folder):
    with serving(folder, *as_options(ON_LOOPBACK)) as server:
        yield server


@pytest.fixture
def visit(page, service):
    page.goto(service.link)
    return lambda path: page.goto(service.origin + path)


def sent(name, content, kind="application/octet-stream"):
    return {"name": name, "mimeType": kind, "buffer": content.encode() if isinstance(content, str) else content}


def downloaded(page, kind):
    with page.expect_download() as download:
        page.click(f"text=Download as {kind}")
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_pages_are_added_listed_and_removed_and_posts_follow_them(page, visit, service, folder):
    service.api("check", {"posts": [{"id": "goat", "text": "Goats elected"}]})
    (private := folder.parent / "private.jpg").write_bytes(picture(7))
    paths = [str(private), private.as_uri(), "../" * 9 + str(private), "goat.jpg"]
    table = f"url,title,text,image\nhttps://a.example/goat,Goat <b>vote</b>,No goat was elected.,{'|'.join(paths)}\n"
    table += "".join(f"https://a.example/{n},Tide table {n},High water is at {n}.,\n" for n in range(60))
    visit("/library")
    page.fill("[name=addresses]", str(private))
    page.click("#add .primary")
    expect(page.locator("#add .refusal")).to_contain_text("is not a web address")
    page.fill("[name=addresses]", "")
    page.set_input_files("[name=files]", [sent("Our pages.csv", table), sent("goat.jpg", picture(8))])
    page.click("#add .primary")
    expect(page.locator("#job")).to_contain_text("Pages: 61 added")
    (stored,) = [row for row in rows("pages", folder) if row["url"].endswith("goat")]
    assert (stored["imported_from"], stored["image_sources"]) == ("Our pages.csv", ["goat.jpg"])
    assert "xpose-temporary" not in page.content()

    page.click("text=Bring up to date")
    expect(page.locator("#outdated")).to_have_count(0)
    assert service.api("posts/goat")[1]["excerpts"][0]["text"] == "No goat was elected."
    page.click("text=Back to the library")
    expect(page.locator(".item")).to_have_count(50)
    assert_fits_a_phone(page)
    page.click(".pager >> text=Next")
    expect(page.locator(".item")).to_have_count(11)
    page.fill("[name=q]", "VOTE a.example")
    page.keyboard.press("Enter")
    expect(page.locator(".item .clamped")).to_have_text(["Goat <b>vote</b>"])
    page.click(".item >> text=Remove")
    page.click("button:text('Remove')")
    expect(page.locator("main h1")).to_have_text("Removed")
    visit("/library")
    expect(page.locator("main h1").last).to_have_text("60 pages")
    expect(page.locator("#outdated")).to_contain_text("1 post out of date")


def test_a_fact_check_is_typed_in_and_a_file_that_has_none_is_refused(page, visit):
    visit("/library?kind=fact-checks")
    page.set_input_files("[name=files]", sent("checks.csv", "url,what\nhttps://b.example/1,Moose can fly\n"))
    page.click("#add .primary")
    expect(page.locator("#add .refusal")).to_contain_text("checks.csv has no column 'claim'")
    page.fill("[name='columns.claim']", "what")
    page.click("#add .primary")
    page.click("text=Back to the library")
    page.click("text=Or type one in")
    for name, value in {"claim": "The moon was sold", "url": "https://b.example/2", "rating": "False"}.items():
        page.fill(f"#typed [name={name}]", value)
    page.click("#typed .primary")
    expect(page.locator(".item .clamped")).to_have_text(["The moon was sold", "Moose can fly"])
    expect(page.locator(".item .tag")).to_have_text(["False"])


def test_a_post_is_checked_from_photos_a_link_or_a_clip(page, visit):
    visit("/library")
    page.set_input_files("[name=files]", sorted(file for file in (DEMO / "pages").iterdir() if file.is_file()))
    page.click("#add .primary")
    page.click("#job >> text=Check a post")
    page.fill("#check [name=text]", DAM)
    page.set_input_files("#check [name=photos]", sent("minutes.pdf", "%PDF", "application/pdf"))
    expect(page.locator("#check .refusal")).to_have_text("minutes.pdf is not a photo or a clip.")
    page.set_input_files("#check [name=photos]", sent("fake.jpg", "Only words", "image/jpeg"))
    page.click("#check .primary")
    expect(page.locator("#check .refusal")).to_contain_text("fake.jpg is not a photo or a clip")
    for kind in ("drop", "paste"):
        page.locator("#check [name=text]").evaluate(GIVE_PHOTO, [kind, base64.b64encode(picture()).decode()])
    page.set_input_files("#check [name=photos]", DEMO / "images/flood.jpg")
    expect(page.locator(".previews img")).to_have_count(4)
    for _ in range(3):
        page.locator(".previews button").first.click()
    page.fill("[name=day]", "2025-03-14")
    page.click("#check .primary")
    expect(page.locator(".photo-history")).to_contain_text("5 years before the post")
    expect(page.locator(".images img")).to_have_count(1)

    with Site() as site:
        visit("/check")
        page.fill("#check [name=text]", f"{site.url}/closed/1")
        page.click("#check .primary")
        expect(page.locator("#check .refusal")).to_contain_text("robots.txt does not allow it")
        page.fill("#check [name=text]", f" {site.url}/short\n")
        page.click("#check .primary")
        expect(page.locator(".post-details")).to_contain_text(LEAD)

    visit("/check")
    page.set_input_files("#check [name=photos]", sent("a.mp4", film(shots(1, 2)), "video/mp4"))
    expect(page.locator(".previews video")).to_have_count(1)
    page.click("#check .primary")
    expect(page.locator(".images figcaption")).to_have_count(2)


def test_an_upload_ends_on_its_own_rows_and_downloads_as_they_stand(page, visit, service):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [
        ("id", "Wortlaut", "date", "image", "desk"),
        ("z", "Zebras run the tram", "2025-03-14", "photos/zebra.jpg", "night"),
        ("y", "Yaks run the ferry", "soon", None, "day"),
        ("x", "Xerus run the bank", None, "C:\\photos\\xerus.jpg", "sport"),
        ("w", "Quorvane runs the zoo", None, None, "private"),
    ]:
        book.active.append(row)
    book.save(file)
    visit("/check")
    page.set_input_files("[name=table]", sent("Montág; 1.xlsx", file.getvalue()))
    page.set_input_files("#upload [name=photos]", sent("ZEBRA.JPG", picture(4), "image/jpeg"))
    page.click("#upload .primary")
    expect(page.locator("#upload .refusal")).to_contain_text("Montág; 1.xlsx has no column 'text'; it has: id, Wort")
    assert "--set" not in page.inner_text("main")
    assert_fits_a_phone(page)
    page.fill("[name='columns.text']", "Wortlaut")
    page.click("#upload .primary")
    expect(page.locator(".result")).to_contain_text(["Zebras", "Not read", "xerus.jpg", "Quorvane"])
    expect(page.locator(".row-number")).to_have_text(["2", "3", "4", "5"])
    expect(page.locator("#job li")).to_contain_text(["1 row could not be read.", "1 photo was left out."])
    expect(page.locator(".result img")).to_have_count(1)
    assert_fits_a_phone(page)

    review = service.api("posts/z/review", {"verdict": "misleading", "reviewer": "Ana"}, "PUT")[1]
    assert review["reviewer"] == service.api("posts/z")[1]["review"]["reviewer"] == "Ana"
    name, content = downloaded(page, "CSV")
    table = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert (name, [row["desk"] for row in table]) == ("Montág; 1-checked.csv", ["night", "day", "sport", "private"])
    assert table[0]["review"] == "misleading" and "soon" in table[1]["problems"]
    assert "Quorvane" in str(list(openpyxl.load_workbook(io.BytesIO(downloaded(page, "XLSX")[1])).active.values))

    service.api("remove", {"kind": "posts", "names": ["w"]})
    service.api("check", {"posts": [{"id": "w", "text": "Another post takes the id"}]})
    cells = str(list(openpyxl.load_workbook(io.BytesIO(downloaded(page, "XLSX")[1])).active.values))
    assert "Xerus" in cells and "Quorvane" not in cells and "private" not in cells
    page.reload()
    expect(page.locator(".result")).to_have_count(3)
    expect(page.locator(".result .tag").first).to_contain_text("misleading")
    page.click("text=Show only problems")
    expect(page.locator(".row-number")).to_have_text(["3", "4"])


def test_a_running_check_is_found_again_after_a_reload_and_a_loss_of_network(page, visit):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        table = "text,image\n" + "".join(f"Otter {n} is mayor,\n" for n in range(16))
        table += f"The last otter,http://127.0.0.1:{silent.getsockname()[1]}/otter.jpg\n"
        visit("/check")
        page.set_input_files("[name=table]", sent("otters.csv", table))
        page.click("#upload .primary")
        expect(page.locator("#job")).to_contain_text("16 of 17 posts done")
        visit("/check")
        expect(page.locator("#jobs progress")).to_have_attribute("value", "16")
        page.click("#jobs >> text=otters.csv")
        expect(page.locator("#job progress")).to_be_visible()
        page.context.set_offline(True)
        expect(page.locator("#job")).to_contain_text("Trying again")
    page.context.set_offline(False)
    expect(page.locator(".result")).to_have_count(17)
    expect(page.locator(".result .problem")).to_contain_text("otter.jpg")


def test_a_corrected_post_keeps_its_id_images_and_columns_and_is_checked_again(page, visit, service, folder):
    def stored():
        return next(row for row in rows("posts", folder) if row["post_id"] == "typo")

    visit("/library")
    page.set_input_files("[name=files]", sent("lynx.csv", "url,text\nhttps://c.example/a,No lynx was made bishop.\n"))
    page.click("#add .primary")
    page.click("#job >> text=Check a post")
    table = "id,text,date,image,desk\ntypo,Lnyx mdae bsihop,2025-03-14 09:20,a.jpg|lost.jpg,night\n"
    page.set_input_files("[name=table]", sent("typo.csv", table))
    page.set_input_files("#upload [name=photos]", sent("a.jpg", picture(5), "image/jpeg"))
    page.click("#upload .primary")
    expect(page.locator(".result")).to_contain_text("Lnyx")
    results, before = page.url, stored()
    service.api("posts/typo/review", {"note": "Asked the diocese"}, "PUT")

    visit("/correct?id=typo")
    page.fill("[name=day]", "2024-01-02")
    page.click("#correct .primary")
    expect(page).to_have_url(re.compile(r"/post\?id=typo"))
    post = service.api("posts/typo")[1]
    assert (post["posted_at"], post["review"]["note"]) == ("2024-01-02T09:20:00Z", "Asked the diocese")

    visit("/correct?id=typo")
    page.fill("[name=text]", "Lynx made bishop")
    page.click("#correct .primary")
    expect(page.locator(".quote").first).to_contain_text("No lynx was made bishop.")
    assert not service.api("posts/typo")[1]["is_outdated"]
    assert (stored()["images"], json.loads(stored()["extra"])) == (before["images"], {"desk": "night"})
    assert [row["reason"] for row in rows("failures", folder) if row["item_id"] == "typo"] == ["image_is_a_path"]
    page.goto(results)
    table = downloaded(page, "CSV")[1].decode()
    assert "No lynx was made bishop." in table and "for the corrected text: “Lynx made bishop”" in table

    service.api("remove", {"kind": "pages", "names": ["https://c.example/a"]})
    cells = str(list(openpyxl.load_workbook(io.BytesIO(downloaded(page, "XLSX")[1])).active.values))
    assert "No lynx" not in cells and "The library has changed since." in cells and "lost.jpg" in cells
    (post,) = service.api(f"jobs/{results.rpartition('=')[2]}")[1]["posts"]
    assert (post["text"], post["excerpts"]) == ("Lynx made bishop", [])
