import json

import pytest

import xpose_ray
from tests.evidence.calls.services import KEY, FakeServices
from tests.helpers import DEMO, NO_MODELS, import_demo, on_endpoint, rows, xpose
from tests.ray_head import free_port
from xpose_ray.pipelines.inspection import inspect_site
from xpose_ray.workspace.store import Store, resolve


def problems(workspace=None, **overrides):
    settings = NO_MODELS | {key.replace("__", "."): value for key, value in overrides.items()}
    return {(f.area, f.subject): f.problem for f in xpose_ray.doctor(workspace, overrides=settings) if f.problem}


def test_a_sound_setup_passes_and_nothing_is_left_behind(tmp_path):
    findings = xpose_ray.doctor(tmp_path / "new" / "workspace")
    assert [finding for finding in findings if finding.problem] == []
    assert {"encoder.image: facebook/dinov2-small", "room for train"} <= {finding.subject for finding in findings}
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_every_problem_is_listed_at_once_with_its_fix(tmp_path, monkeypatch):
    monkeypatch.delenv("SERPER_API_KEY", raising=False)
    monkeypatch.setenv("SERPAPI_API_KEY", "ä-pasted-secret")
    (tmp_path / "notes.txt").touch()
    settings = NO_MODELS | {
        "claims.enabled": True,
        "claims.vlm.model": tmp_path / "absent",
        "claims.pool.gpus": 64,
        "credibility.lists": tmp_path / "absent.csv",
        "search.text_providers": "serper,serpapi",
        "train.workers": 4096,
    }
    done = xpose("doctor", "--json", "-w", tmp_path, *(f"--set={key}={value}" for key, value in settings.items()))
    found = [(each["area"], each["problem"]) for each in json.loads(done.stdout) if each["problem"]]
    expected = [
        ("store", "Name a new or empty folder"),
        ("settings", "absent.csv"),
        ("models", "there is no folder"),
        ("keys", "Export it here"),
        ("keys", "Set it again"),
        ("keys", "spending.cap_usd is 0"),
        ("gpu", "64 GPU"),
        ("cluster", "train.workers"),
    ]
    for (area, problem), (expected_area, words) in zip(found, expected, strict=True):
        assert area == expected_area and words in problem
    assert done.returncode == 1 and "pasted-secret" not in done.stdout + done.stderr


def test_no_service_is_called_and_an_endpoint_is_only_asked_for_its_models(workspace, chat, monkeypatch):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    with FakeServices() as services:
        monkeypatch.setenv("SERPER_API_KEY", KEY)
        live = services.settings() | {"search.text_providers": "serper"}
        settings = on_endpoint(chat, "claims") | live
        (unpaid,) = problems(workspace, **settings).values()
        assert "spending.cap_usd=" in unpaid
        assert problems(workspace, **settings, spending__cap_usd=1) == {}
        chat.models = [{"id": "another"}]
        (unserved,) = problems(workspace, **settings, spending__cap_usd=1).values()
        assert "does not serve test-vlm" in unserved
    assert (chat.requests, chat.probes, services.searches) == ([], [], [])


def test_a_wrong_setting_is_a_finding():
    (problem,) = problems(claims__enable=False).values()
    assert "Did you mean claims.enabled" in problem


@pytest.mark.slow
def test_a_cluster_that_does_not_answer_is_named_at_once():
    address = f"127.0.0.1:{free_port()}"
    settings = NO_MODELS | {"run.ray_address": address}
    done = xpose("doctor", *(f"--set={key}={value}" for key, value in settings.items()), timeout=120)
    assert f"No Ray cluster answers at {address}" in done.stdout and done.stdout.endswith("1 problem found.\n")


def test_on_a_cluster_each_node_needs_the_keys_and_the_workspace(head, workspace, monkeypatch):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    monkeypatch.setenv("ONLY_ON_THIS_SIDE", KEY)
    live = {"search.text_providers": "factcheck", "search.factcheck.api_key_env": "ONLY_ON_THIS_SIDE"}
    findings = xpose_ray.doctor(workspace, overrides=NO_MODELS | live)
    (problem,) = (finding.problem for finding in findings if finding.problem)
    assert "ONLY_ON_THIS_SIDE is not set" in problem
    assert f"the cluster at {head.address}: 2 CPUs, 0 GPUs" in [finding.subject for finding in findings]
    (fault,) = inspect_site(None, [], Store(*resolve(workspace / "on-another-disk"))).faults
    assert "cannot see the workspace" in fault


@pytest.mark.slow
def test_a_trial_gives_each_stages_rate_and_charges_the_workspace_within_its_cap(head, workspace, chat):
    import_demo(workspace)
    before = sorted(path.name for path in workspace.iterdir())
    settings = on_endpoint(chat, "claims", "excerpts") | {"embeddings.enabled": False, "spending.cap_usd": 1}
    findings = xpose_ray.doctor(workspace, trial=True, overrides=settings | {"claims.vlm.million_tokens_usd": 1})
    assert not [finding for finding in findings if finding.problem]
    subjects = [finding.subject for finding in findings if finding.area == "trial"]
    assert subjects[0].startswith("claims: 2 units at ") and any(each.startswith("excerpts: ") for each in subjects)
    assert sum(rows("spending", workspace, "calls")) == 6 and not rows("claims", workspace)
    assert {path.name for path in workspace.iterdir()} - {*before} == {"spending"}
