import xpose_ray
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.page_extraction import extract_outdated_pages
from xpose_ray.web.extract import page_row
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.units import Outcome

URL = "https://a.example/frost"
HTML = b"<html><body><p>The frost killed <del>ninety</del> nine trees.</p></body></html>"


def test_an_earlier_versions_page_is_extracted_again_from_its_stored_html(tmp_path):
    (tmp_path / "posts.csv").write_text("text\nFrost at Velm\n")
    xpose_ray.import_data("posts", tmp_path / "posts.csv", tmp_path / "work")
    workspace = open_workspace(tmp_path / "work")
    with workspace.writing() as run_id:
        old = page_row(URL, "", "The frost killed ninety nine trees.", "full") | {"imported_from": "frost.html"}
        fetch = {"url": URL, "html": workspace.put_html(HTML), "page_id": old["page_id"]}
        unit = Importer.unit("pages", [URL, content_id(HTML)], "frost.html", [1, 30.0, {}])
        workspace.publish(run_id, "import", [(unit, Outcome.ok(pages=[old], fetches=[fetch]))])
        for _ in range(2):
            extract_outdated_pages(workspace, run_id, 30.0)
    library = workspace.query("SELECT text, imported_from FROM library_pages").to_pylist()
    assert library == [{"text": "The frost killed nine trees.", "imported_from": "frost.html"}]
    assert len(workspace.query("FROM stored_pages")) == 2
