"""What can be checked of the manual without running its commands."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from urllib.parse import urlsplit

import pytest
import typer

from tests.helpers import SCHEMAS
from tests.manual.elsewhere import TIES, kind_of, tie_of
from tests.manual.pages import PAGES, REPOSITORY, Page
from xpose_ray import SetupError
from xpose_ray.cli import app
from xpose_ray.config import Config, load_config
from xpose_ray.config.loading import setting_names
from xpose_ray.sources.formats import FORMATS

COMMANDS = typer.main.get_command(app).commands
EVERY_COMMAND_TAKES = {"-w", "--config", "--set", "--help"}
IN_BLOCKS = [command for page in PAGES.values() for command in page.commands]

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=str)


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(REPOSITORY)


def xpose_words(command):
    """The `xpose` command and arguments that it comes to, also as a job; empty for another program."""
    words = command.words[command.words.index("--") + 1 :] if "--" in command.words else command.words
    if words[0] == "python" and words[1].startswith("jobs/"):
        return re.search(r'main\("(\w+)"\)', (REPOSITORY / words[1]).read_text())[1], *words[2:]
    return words[1:] if words[0] == "xpose" else ()


def flags(words):
    return {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}


def check_benchmark(words):
    source = (REPOSITORY / f"{words[2].replace('.', '/')}.py").read_text()
    assert not [flag for flag in flags(words[3:]) if f'"{flag}"' not in source]


@each_page
def test_each_command_is_run_tied_or_marked(page):
    assert {block.language for block in page.blocks} <= {"sh", "python", "yaml", "json", "csv", "diff", "html", "text"}
    assert [str(command) for command in page.commands if not kind_of(command)] == []


@each_page
def test_commands_that_are_not_run_parse_and_their_settings_are_valid(page):
    for command in [command for command in page.commands if kind_of(command) != "run"]:
        if words := xpose_words(command):
            given = COMMANDS[words[0]].make_context(words[0], list(words[1:])).params
            load_config(given["config"], given["overrides"] or ())
            assert words[0] != "import" or given["format"] in FORMATS
        elif str(command).startswith("python -m benchmarks."):
            check_benchmark(command.words)


@each_page
def test_a_command_in_the_prose_is_accounted_for_too(page):
    """One of `xpose` may be cut short, so a block must have that command with each of its flags."""
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for mention in page.mentions:
        if mention.words[0] == "xpose":
            name, *arguments = mention.words[1:]
            shown = [words for words in map(xpose_words, IN_BLOCKS) if words[:1] == (name,)]
            assert shown and flags(arguments) - EVERY_COMMAND_TAKES <= set().union(*map(flags, shown)), mention
        elif extra := re.fullmatch(r"pip install \S+\[(\w+)\]", str(mention)):
            assert extra[1] in extras, mention
        else:
            assert kind_of(mention) or any(str(shown).startswith(str(mention)) for shown in IN_BLOCKS), mention
            if re.match(r"python -m benchmarks\.\w", str(mention)):
                check_benchmark(mention.words)


@pytest.mark.parametrize("tie", TIES, ids=lambda tie: tie.command)
def test_what_a_command_is_tied_to_still_runs_it(tie):
    source = tie.runner_source()
    assert tie.proof in source and "mark.skip" not in source
    assert any(tie_of(command) == tie for page in PAGES.values() for command in [*page.commands, *page.mentions])


@pytest.mark.parametrize("page", [page for page in PAGES.values() if page.name != "CHANGELOG.md"], ids=repr)
def test_settings_that_the_prose_names_exist(page):
    """The changelog also names those that have gone."""
    known = {*setting_names(), *re.findall(r"(?m)^\| `([\w.]+)`", PAGES["docs/settings.md"].file.read_text())}
    known |= {name.rpartition(".")[0] for name in known}
    known |= {f"{table}.{column}" for table, schema in SCHEMAS.items() for column in schema.names}
    for span, _ in page.spans:
        for key, value in re.findall(r"(?:^|--set )([a-z_]+\.[\w.-]+)(=\S*)?(?= |$)", span):
            is_placeholder_or_file = re.search(r"[A-Z]|\.(json|csv|txt|py|md)?$", key)
            if key.partition(".")[0] not in Config.model_fields or is_placeholder_or_file:
                continue
            if value and not re.fullmatch(r"=[A-Z,.]+", value):
                load_config("cpu", shlex.split(key + value))
            else:
                assert key in known


@each_page
def test_examples_of_files_are_valid(page, tmp_path):
    for block in page.blocks:
        if block.language == "yaml":
            (tmp_path / "example.yaml").write_text(block.text)
            load_config(tmp_path / "example.yaml")
        elif block.language == "json":
            json.loads(block.text)


@each_page
def test_links_anchors_and_paths_lead_somewhere(page):
    for link in map(urlsplit, page.links):
        if not link.scheme:
            target = (page.file.parent / link.path).resolve() if link.path else page.file
            assert target.exists(), link.path
            assert not link.fragment or link.fragment in PAGES[target.relative_to(REPOSITORY).as_posix()].anchors
    named = [*(span for span, _ in page.spans), *map(str, page.commands)]
    paths = re.findall(r"(?<![\w/.])(?:xpose_ray|tests|docs|configs|jobs|benchmarks)/[\w./-]*", " ".join(named))
    assert {path for path in paths if not (REPOSITORY / path).exists()} <= {block.file for block in page.blocks}


def test_the_readme_links_to_every_page():
    assert PAGES.keys() - {urlsplit(link).path for link in PAGES["README.md"].links} == {"README.md"}


def test_the_manual_stays_short():
    generated = ("settings", "tables")
    written = [page for name, page in PAGES.items() if name.startswith("docs/") and page.file.stem not in generated]
    assert len(written) <= 18
    assert sum(len(page.file.read_text().split()) for page in written) <= 20_000


@pytest.mark.parametrize("name", ["settings", "tables"])
def test_a_generated_page_is_current(name):
    generated = subprocess.check_output([sys.executable, f"docs/generate_{name}.py"], text=True)
    assert generated == PAGES[f"docs/{name}.md"].file.read_text(), f"run docs/generate_{name}.py"


@pytest.mark.parametrize(
    ("text", "check", "error"),
    [
        ("```sh\ncurl example\n```", test_each_command_is_run_tied_or_marked, AssertionError),
        ("```bash\nxpose demo\n```", test_each_command_is_run_tied_or_marked, AssertionError),
        ("```sh\nray up c.yaml # needs a key\nray down\n```", test_each_command_is_run_tied_or_marked, AssertionError),
        (
            "```sh\n# Needs a GPU.\nxpose build --set claim.enabled=false\n```",
            test_commands_that_are_not_run_parse_and_their_settings_are_valid,
            SetupError,
        ),
        ("`xpose build --fast`", test_a_command_in_the_prose_is_accounted_for_too, AssertionError),
        ("`python -m benchmarks.dates --all`", test_a_command_in_the_prose_is_accounted_for_too, AssertionError),
        ("`train.epoch`", test_settings_that_the_prose_names_exist, AssertionError),
        ("`data.split=by_day`", test_settings_that_the_prose_names_exist, SetupError),
        ("[a](limits.md#none)", test_links_anchors_and_paths_lead_somewhere, AssertionError),
        ("`configs/none.yaml`", test_links_anchors_and_paths_lead_somewhere, AssertionError),
    ],
)
def test_a_wrong_page_is_caught(text, check, error):
    with pytest.raises(error):
        check(Page("docs/wrong.md", f"# Title\n\n{text}\n"))
