"""A clip's keyframes are its post's images."""

import io
import random
import shutil
from base64 import b64encode
from fractions import Fraction

import av
import numpy as np
import pytest
from aiohttp import web
from PIL import Image, ImageDraw, ImageFont, ImageOps

import xpose_ray
from benchmarks.clip_edits import FPS, encoded
from tests.helpers import NO_MODELS, build_inline, picture, rows, write_csv
from tests.web_server import WebServer
from xpose_ray.common.clip_frames import SPEECH_IS_NOT_READ, ClipFrame, frame_of
from xpose_ray.common.images import load_image
from xpose_ray.errors import ItemError
from xpose_ray.evidence.image_text.stage import words_in_images
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.library.outdated import outdated_posts
from xpose_ray.reviewing.report import write_report
from xpose_ray.reviewing.snapshot import Snapshot
from xpose_ray.sources import clips, image_store
from xpose_ray.sources import keyframes as choosing
from xpose_ray.sources.clip_files import container_format, frame_files

SIZE, WIDE = (160, 96), (640, 360)
FERRY = "The morning ferry from the north pier to the islands on Monday and Tuesday next week"
BLACK = Image.new("RGB", SIZE)
PRIVATE = {"fetch.allow_private_addresses": True}


def scene(seed, size=SIZE):
    blocks = Image.frombytes("RGB", (size[0] // 12, size[1] // 12), random.Random(seed).randbytes(size[0] * size[1]))
    return blocks.resize(size, Image.Resampling.BICUBIC)


def film(frames, *codec, **options):
    return encoded(((number / FPS, frame) for number, frame in enumerate(frames)), *codec, **options)


def shots(*seeds):
    """A second of each."""
    return [frame for seed in seeds for frame in [scene(seed)] * FPS]


def captioned(image, text):
    draw, font = ImageDraw.Draw(image := image.copy()), ImageFont.load_default(26)
    draw.text((320, 310), text, "white", font, "mm", stroke_width=1, stroke_fill="black")
    return image


def keyframes(data):
    return choosing.keyframes(data)[0]


def difference(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other.resize(one.size), float)).mean()


def shown(data, among=range(12)):
    """The scene in each keyframe, or None for a frame that is no scene as it was."""
    frames = keyframes(data).values()
    return [next((seed for seed in among if difference(frame, scene(seed)) < 9), None) for frame in frames]


def refusal(data):
    with pytest.raises(ItemError) as raised:
        keyframes(data)
    return raised.value


@pytest.fixture(scope="module")
def clip():
    return film(shots(0, 1, 2))


@pytest.fixture
def decodings(monkeypatch):
    seen = []
    monkeypatch.setattr(image_store, "frame_files", lambda data: seen.append(data) or frame_files(data))
    return seen


def import_post(folder, workspace, images, name="posts.csv"):
    file = write_csv(folder / name, ["id", "text", "image"], ["p", "The dam burst", images])
    return xpose_ray.import_data("posts", file, workspace, overrides=PRIVATE)


def frames_in(workspace):
    (sources,) = rows("posts", workspace, "image_sources")
    return [(frame.clip, int(frame.time_s)) if (frame := frame_of(source)) else source for source in sources]


@pytest.mark.parametrize(
    "codec",
    [
        ("mp4", "libx264", {"sc_threshold": "0"}),
        ("mov", "libx265", {"x265-params": "log-level=none:pools=none"}),
        ("mp4", "libsvtav1", {"preset": "12"}),
        ("matroska", "mpeg4", {"qmax": "3"}),
        # A browser's recording states no duration.
        ("webm", "libvpx-vp9", {"deadline": "realtime", "crf": "20"}, {"live": "1"}),
    ],
    ids=lambda codec: codec[1],
)
def test_each_shot_gives_one_frame_and_a_shot_that_returns_gives_no_other(codec):
    assert sorted(shown(film(shots(0, 1, 0, 2), *codec))) == [0, 1, 2]


def test_blanks_fades_dissolves_and_flashes_are_no_keyframes():
    def mixed(one, other):
        return [Image.blend(one, other, number / FPS) for number in range(FPS)]

    opening = [BLACK] * FPS + mixed(BLACK, scene(0)) + shots(0) + mixed(scene(0), scene(1)) + shots(1)
    assert shown(film(opening + [scene(5)] * 3 + shots(2) + mixed(scene(2), BLACK))) == [0, 1, 2]


def test_a_slight_pan_gives_one_frame_and_a_long_take_several():
    wide = scene(3, (800, 96))

    def pan(px):
        return film(wide.crop((x, 0, x + 160, 96)) for x in np.linspace(0, px, 6 * FPS).astype(int))

    assert len(keyframes(pan(30))) == 1
    times = list(keyframes(pan(640)))
    assert len(times) >= 4 and times[0] < 1.5 and times[-1] > 4.5


def test_cards_that_differ_only_in_their_words_are_distinct():
    def card(text):
        image = Image.new("RGB", (320, 192), "white")
        ImageDraw.Draw(image).text((10, 30), text, "black", ImageFont.load_default(28))
        return [image] * FPS

    first = "The dam at Tarn burst\nthis morning, and the\ntown is flooded"
    second = "Police say nobody was\nhurt when a tram left\nthe rails on Monday"
    assert list(map(int, keyframes(film(card(first) + card(second))))) == [0, 1]


@pytest.mark.parametrize(
    ("captions", "px_a_frame", "seconds"),
    [
        (["It is not true that", "the mayor was arrested"], 0, [0, 1]),
        (["It is not true that", "the mayor was arrested"], 2, [0, 1]),
        (["40 people have died", "90 people have died"], 0, [0, 1]),
        ([f"2026-01-02 17:28:{second:02}" for second in range(6, 12)], 0, None),
        (["The mayor was arrested"] * 3, 2, None),
    ],
    ids=["subtitles", "subtitles over a pan", "another figure", "a clock", "a pan"],
)
def test_a_shot_gives_a_frame_for_each_caption(captions, px_a_frame, seconds):
    wide = scene(0, (192, 96)).resize((800, 360))
    pictures = (wide.crop((n * px_a_frame, 0, n * px_a_frame + 640, 360)) for n in range(FPS * len(captions)))
    times = list(map(int, keyframes(film(captioned(each, captions[n // FPS]) for n, each in enumerate(pictures)))))
    assert times == seconds if seconds else len(times) == 1


def test_a_caption_that_is_on_one_sample_of_a_long_clip_is_kept(monkeypatch):
    monkeypatch.setattr(clips, "MAX_SAMPLES", 3)
    lines, ground = ["It is not true that", "the mayor was arrested", "and the dam has burst."], Image.new("RGB", WIDE)
    assert list(map(int, keyframes(film(captioned(ground, line) for line in lines for _ in range(FPS))))) == [0, 1, 2]


def test_of_many_shots_sixteen_are_kept_from_all_over_the_clip():
    times, has_more = choosing.keyframes(film(shots(*range(24))))
    assert has_more and len(times) == 16 and {int(time_s / 6) for time_s in times} == {0, 1, 2, 3}


def test_a_frame_is_upright_with_square_pixels_and_without_bars():
    sideways = film([scene(0).rotate(90, expand=True)] * FPS, rotation=-90)
    squeezed = film([scene(0).resize((80, 96))] * FPS, pixel_aspect=Fraction(2))
    barred = film([ImageOps.pad(scene(0), (160, 284))] * FPS)
    for data in (sideways, squeezed, barred):
        (frame,) = keyframes(data).values()
        assert frame.size == pytest.approx(SIZE, abs=2) and difference(frame, scene(0)) < 12


def test_at_a_variable_frame_rate_a_frame_that_is_held_counts_at_its_own_time():
    data = encoded([(100, scene(0)), (107, scene(1)), (107.2, scene(2)), (130, scene(3)), (133, scene(3))])
    assert list(keyframes(data))[:2] == pytest.approx([0, 7.2]) and shown(data) == [0, 2, 3]


def test_a_cut_off_download_gives_what_arrived(clip):
    data = film(shots(*range(6)), "matroska", "libx264", {"bf": "0"})
    found = shown(data[: len(data) * 3 // 5])
    assert found in ([0, 1], [0, 1, 2], [0, 1, 2, 3])
    assert "cut off before its index" in refusal(clip[: len(clip) // 2]).detail


def test_sound_alone_and_a_black_picture_are_stated_problems():
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream, silence = (
            container.add_stream("aac", 8000),
            av.AudioFrame.from_ndarray(np.zeros((1, 8000), "f"), "fltp", "mono"),
        )
        silence.sample_rate = 8000
        container.mux([*stream.encode(silence), *stream.encode()])
    for data in (file.getvalue(), film([BLACK] * FPS)):
        assert refusal(data).reason == "image_missing_from_clip" and "speech is not read" in refusal(data).detail


def test_a_clip_past_a_limit_is_refused_before_any_frame_is_decoded(clip, monkeypatch):
    long = encoded([(0, scene(0)), (700, scene(1))], "matroska", container_options={"live": "1"})
    large = film([Image.new("RGB", (4400, 2400))], "mp4", "libx264", {"preset": "ultrafast"})
    monkeypatch.delattr(clips, "_decoded")
    assert str(refusal(long)) == "image_clip_too_long: it lasts 700 s; the limit is 10 minutes"
    assert str(refusal(large)) == "image_too_large: the clip has 4400x2400 pixels; the limit is 4096x2304"
    monkeypatch.setattr(clips, "MAX_CLIP_FRAMES", 44)
    assert "over 44 frames" in refusal(clip).detail
    monkeypatch.setattr(clips, "MAX_DECODING_S", -1)
    assert refusal(clip).reason == "image_clip_too_slow"


def test_a_damaged_clip_ends_in_frames_or_a_reason_and_always_in_the_same(clip):
    def outcome(data):
        try:
            return frame_files(data)
        except ItemError as error:
            return error.reason

    chance, kinds = random.Random(0), set()
    for whole in [clip, film(shots(0, 1), "webm", "libvpx-vp9", {"deadline": "realtime"})] * 10:
        data = bytearray(whole)
        for place in chance.sample(range(12, len(data)), chance.choice((2, 40))):
            data[place] = chance.randrange(256)
        first = outcome(bytes(data))
        assert outcome(bytes(data)) == first
        kinds.add(type(first))
    assert kinds == {dict, str}


@pytest.mark.parametrize("format", ["HEIF", "AVIF", "GIF"])
def test_a_still_stays_a_still(format):
    assert container_format(picture(format=format)) is None


def test_a_playlist_is_not_followed(tmp_path, workspace, clip):
    (tmp_path / "real.mp4").write_bytes(clip)
    with WebServer(lambda request: web.Response(body=clip)) as server:
        (tmp_path / "a.mp4").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{server.url}/a.mp4\n#EXT-X-ENDLIST"
        )
        (tmp_path / "b.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
        report = import_post(tmp_path, workspace, "a.mp4|b.mp4")
    assert (len(report.problems["image_unreadable"]), server.paths) == (2, [])


def test_a_clip_is_known_by_its_content_and_decoded_again_only_if_it_changes(tmp_path, workspace, clip, decodings):
    (file := tmp_path / "#flood.jpg").write_bytes(clip)
    (tmp_path / "photo.mp4").write_bytes(picture())
    import_post(tmp_path, workspace, "#flood.jpg|photo.mp4")
    assert frames_in(workspace) == [("#flood.jpg", 0), ("#flood.jpg", 1), ("#flood.jpg", 2), "photo.mp4"]
    second = load_image(open_workspace(workspace).read_blob(rows("posts", workspace, "images")[0][1]))
    assert difference(second, scene(1)) < 9
    assert import_post(tmp_path, workspace, "#flood.jpg|photo.mp4").counts["posts"] == {"unchanged": 1}
    file.unlink()
    assert import_post(tmp_path, workspace, "#flood.jpg|photo.mp4").counts["posts"] == {"unchanged": 1}
    assert len(decodings) == 1
    file.write_bytes(film(shots(4)))
    import_post(tmp_path, workspace, "#flood.jpg")
    assert frames_in(workspace) == [("#flood.jpg", 0)]


def test_a_renamed_table_does_not_clash_with_its_own_clip(tmp_path, workspace, clip):
    (tmp_path / "a.mp4").write_bytes(clip)
    import_post(tmp_path, workspace, "a.mp4")
    assert import_post(tmp_path, workspace, "a.mp4", "renamed.csv").counts["posts"] == {"unchanged": 1}


def test_a_clips_address_is_asked_once(tmp_path, workspace, clip):
    with WebServer(lambda request: web.Response(body=clip)) as server:
        reports = [import_post(tmp_path, workspace, f"{server.url}/watch#t=2") for _ in range(2)]
    assert frames_in(workspace) == [(f"{server.url}/watch", second) for second in range(3)]
    assert (server.paths, reports[1].counts["posts"]) == (["/watch"], {"unchanged": 1})


def test_an_export_imports_back_from_the_clip_itself_and_removal_erases_the_frames(tmp_path, workspace, clip):
    (tmp_path / "a.mp4").write_bytes(clip)
    import_post(tmp_path, workspace, "a.mp4")
    xpose_ray.export("posts", export := tmp_path / "out" / "posts.csv", workspace)
    assert xpose_ray.import_data("posts", export, workspace).counts["posts"] == {"unchanged": 1}
    xpose_ray.import_data("posts", export, other := tmp_path / "other")
    assert rows("posts", other, "images", "image_sources") == rows("posts", workspace, "images", "image_sources")
    assert len(list(other.glob("blobs/*/*"))) == 3
    xpose_ray.remove("posts", "p", other)
    assert not list(other.glob("blobs/*/*"))


def test_a_clip_whose_frames_would_pass_the_posts_limit_is_left_out(tmp_path, workspace, clip):
    names = [f"{number}.jpg" for number in range(46)]
    for name in names:
        (tmp_path / name).write_bytes(picture())
    (tmp_path / "a.mp4").write_bytes(clip)
    shutil.copy(tmp_path / "a.mp4", tmp_path / "b.mp4")
    (problem,) = import_post(tmp_path, workspace, "|".join(["a.mp4", "b.mp4", *names])).problems["too_many_images"]
    assert "b.mp4" in problem and len(frames_in(workspace)) == 49


def test_a_pages_image_is_never_a_clip(tmp_path, workspace, clip):
    (tmp_path / "a.mp4").write_bytes(clip)
    pages = write_csv(tmp_path / "pages.csv", ["url", "text", "image"], ["https://a.example/1", "A flood", "a.mp4"])
    assert list(xpose_ray.import_data("pages", pages, workspace).problems) == ["image_unreadable"]


def test_the_report_shows_each_frame_with_its_time_and_says_that_speech_is_not_read(tmp_path, workspace, clip):
    embedded = f"data:video/mp4;base64,{b64encode(clip).decode()}"
    (tmp_path / "a.jpg").write_bytes(picture())
    posts = write_csv(
        tmp_path / "p.csv", ["id", "text", "image"], ["clip", "A flood", embedded], ["photo", "A", "a.jpg"]
    )
    xpose_ray.import_data("posts", posts, workspace)
    write_report(open_workspace(workspace), report := tmp_path / "report.html", ["clip", "photo"])
    html = report.read_text()
    assert [html.count(f">0:0{second}.") for second in range(4)] == [1, 1, 1, 0]
    assert html.count(SPEECH_IS_NOT_READ) == 1


def test_a_time_is_written_as_a_player_shows_it():
    assert frame_of("a#1.mp4#t=119.96") == ClipFrame("a#1.mp4", 119.96)
    assert [ClipFrame("a", time_s).clock for time_s in (0, 62.5, 119.96)] == ["0:00.0", "1:02.5", "2:00.0"]


def test_check_states_a_clips_caption_once_and_says_that_speech_is_not_read(tmp_path, workspace):
    caption, frames = "The ferry will not run on Monday", [scene(seed, (720, 408)) for seed in range(3)]
    for frame in frames:
        ImageDraw.Draw(frame).rectangle((0, 340, 720, 408), "white")
        ImageDraw.Draw(frame).text((20, 352), caption, "black", ImageFont.load_default(40))
    (tmp_path / "a.mp4").write_bytes(film([frame for frame in frames for _ in range(FPS)]))
    (tmp_path / "b.mp4").write_bytes(film(shots(4)))
    file = write_csv(tmp_path / "posts.csv", ["text", "image"], ["", "a.mp4, b.mp4"])
    settings = NO_MODELS | {"image_text.enabled": True}
    (post,) = xpose_ray.check(file, workspace, overrides=settings, quiet=True).posts
    assert len(rows("posts", workspace, "images")[0]) == 4 and post["image_text"] == caption
    assert post["problems"] == [f"speech_not_read: {SPEECH_IS_NOT_READ}"]


@pytest.mark.parametrize(
    ("read", "stated"),
    [
        (["It is not true that", "the mayor was arrested"], "It is not true that the mayor was arrested"),
        (["It is not true that", "Mayor Lund was arrested"], "It is not true that Mayor Lund was arrested"),
        (["IT IS NOT TRUE", "HE WAS ARRESTED"], "IT IS NOT TRUE HE WAS ARRESTED"),
        (["The mayor was arrested.", "Not true."], "The mayor was arrested.\n\nNot true."),
        (["It is false that\nTarn News", "he fled\nTarn News"], "Tarn News\n\nIt is false that he fled"),
        (["The north pler is closed", *["The north pier is closed"] * 2], "The north pier is closed"),
        ([f"{FERRY} will run", f"{FERRY} will not run"], f"{FERRY} will run\n\n{FERRY} will not run"),
        ([f"{FERRY} costs 40", f"{FERRY} costs 90"], f"{FERRY} costs 40\n\n{FERRY} costs 90"),
        (["EXIT", "EXIT"], ""),
    ],
)
def test_a_clips_words_are_one_statement(read, stated):
    images = [f"a.mp4#t={second}" for second in range(len(read))]
    texts = [
        {"image": image, "text": text.replace("\n", " "), "all_text": text}
        for image, text in zip(images, read, strict=True)
    ]
    assert words_in_images({"text": "Look", "images": images, "image_sources": images, "image_texts": texts}) == stated


def test_words_are_in_time_order_and_unread_frames_stay_a_stated_problem(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(choosing, "MAX_KEYFRAMES", 3)
    lines = ["The dam at Tarn has burst.", "Forty people are missing.", "Our mayor fled the city.", "It is a lie."]
    cards = [captioned(Image.new("RGB", WIDE), line) for line in lines]
    (tmp_path / "a.mp4").write_bytes(film(card for card in cards for _ in range(FPS)))
    cards[0].save(tmp_path / "b.webp", save_all=True, append_images=cards[1:])
    file = write_csv(tmp_path / "posts.csv", ["id", "text", "image"], ["a", "", "a.mp4"], ["b", "", "b.webp"])
    for _ in range(2):
        posts = xpose_ray.check(file, workspace, overrides=NO_MODELS | {"image_text.enabled": True}, quiet=True).posts
        assert [post["problems"][-1].partition(":")[0] for post in posts] == ["frames_not_read"] * 2
    read = posts[0]["image_text"].splitlines()
    assert len(read) == 3 and read == sorted(read, key=lines.index)
    write_report(open_workspace(workspace), report := tmp_path / "report.html", ["a"])
    html = report.read_text()
    assert "Some frames were not read" in html and read == sorted(read, key=lambda line: html.index(f">{line}</dd>"))


def test_an_animated_gif_is_a_clip(tmp_path, workspace):
    scene(0).save(file := tmp_path / "a.gif", save_all=True, append_images=[scene(1)], duration=2000)
    import_post(tmp_path, workspace, "a.gif")
    assert frames_in(workspace) == [("a.gif", 0), ("a.gif", 2)]
    assert image_store.clips_among(["url"], {"url": file}) == [("url", file)]


def test_the_library_and_the_review_search_take_words_in_the_order_of_the_images(tmp_path, workspace):
    for name, line in {"a.png": "Gullhaven", "b.png": "ferry sank today."}.items():
        captioned(Image.new("RGB", WIDE), line).save(tmp_path / name)
    # The last image's words are stored first.
    for images in ("b.png", "a.png, b.png"):
        file = write_csv(tmp_path / "posts.csv", ["id", "text", "image"], ["post", "", images])
        xpose_ray.import_data("posts", file, workspace)
        build_inline(workspace, NO_MODELS | {"image_text.enabled": True})
    pages = write_csv(tmp_path / "pages.csv", ["url", "text"], ["https://a.example/", "The Gullhaven ferry is late."])
    xpose_ray.import_data("pages", pages, workspace)
    assert outdated_posts(open_workspace(workspace)) == ["post"]
    assert "gullhaven ferry sank" in Snapshot(open_workspace(workspace), None).one("SELECT words FROM queue")["words"]
