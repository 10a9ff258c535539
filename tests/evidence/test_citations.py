import pytest

import xpose_ray
from tests.helpers import NO_MODELS, article, build_inline, write_csv
from xpose_ray.commands.display import check_summary
from xpose_ray.evidence.texts import cited
from xpose_ray.text.sentences import sentence_spans

PAGE = "Dam holds\nSome said that it burst. It did not. That is false. 大坝没有决堤。水位正常。"


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ([1], "Some said that it burst."),
        ([1, 2], "Some said that it burst. It did not."),
        ([1, 3], "Some said that it burst. … That is false."),
        ([0, 1, 2, 4], "Dam holds … Some said that it burst. It did not. … 大坝没有决堤。"),
        ([4, 5], "大坝没有决堤。 水位正常。"),
    ],
)
def test_a_citation_marks_where_the_page_does_not_read_on(chosen, expected):
    spans = [sentence_spans(PAGE)[number] for number in chosen]
    quote = " ".join(PAGE[start:end] for start, end in spans)
    assert cited(quote, [{"start": start, "end": end} for start, end in spans]) == expected


def test_the_checked_file_the_terminal_and_the_api_cite_alike(tmp_path, workspace):
    body = "Engineers said that the Tarn dam is sound, and that the river below it stands at its usual height."
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/dam.html").write_bytes(article("News", f"Tarn dam holds</p><p>{body}"))
    xpose_ray.import_data("pages", tmp_path / "pages", workspace)
    posts = write_csv(tmp_path / "posts.csv", ["text"], ["The Tarn dam has burst"])
    xpose_ray.import_data("posts", posts, workspace)
    build_inline(workspace, NO_MODELS | {"excerpts.enabled": True, "excerpts.selector": "lead"})
    expected = f"Tarn dam holds … {body}"
    assert expected in xpose_ray.read_evidence(workspace)[0]["excerpts"][0]["cited"]
    report = xpose_ray.check(posts, workspace, out=tmp_path / "checked.csv")
    assert expected in (tmp_path / "checked.csv").read_text()
    assert expected in check_summary(report, None)
