"""The manual's commands that another test, or CI itself, runs. They need Ray's jobs, or an install."""

import ast
import re
from typing import NamedTuple

from tests.manual.pages import REPOSITORY


class Tie(NamedTuple):
    command: str
    """A pattern for the start of the command."""
    runner: str
    """`FILE::NAME` for a test or class, or else a script."""
    proof: str
    """What the runner must still say."""

    def runner_source(self):
        file, _, name = self.runner.partition("::")
        source = (REPOSITORY / file).read_text()
        if not name:
            return source
        found = [node for node in ast.parse(source).body if getattr(node, "name", None) == name]
        assert found, f"{self.runner} is gone, and the manual relies on it to run `{self.command}`"
        return ast.unparse(found[0])


MAIN_JOB = "tests/pipelines/test_main_job.py::test_ray_job_submit_builds_with_the_default_preset"
EVERY_JOB = "tests/cluster/test_three_nodes.py::test_with_one_gpu_every_job_succeeds_and_the_stages_run_in_phases"
GENERATED = "tests/manual/test_pages.py::test_a_generated_page_is_current"
INSTALLS = "tests/release/installs.sh"

TIES = [
    Tie("ray job submit -- python jobs/build_evidence.py", MAIN_JOB, "submit('jobs/build_evidence.py'"),
    Tie("ray job submit -- python jobs/tune.py", EVERY_JOB, "'jobs/tune.py'"),
    Tie("ray job submit -- python jobs/embed.py", EVERY_JOB, "'jobs/embed.py'"),
    Tie("ray job submit -- python jobs/check.py", EVERY_JOB, "'jobs/check.py'"),
    Tie("ray job submit -- xpose import posts", EVERY_JOB, "submit('xpose', 'import', 'posts'"),
    Tie("ray job stop", "tests/cluster/local_cluster.py::LocalCluster", "'job', 'stop'"),
    Tie("ray get-auth-token --generate", "tests/ray_head.py::RayHead", "'get-auth-token', '--generate'"),
    Tie("ray start --head$", "tests/ray_head.py::RayHead", "'start', '--head'"),
    Tie(
        r"echo provider: \{type: local\} > ~/ray_bootstrap_config.yaml$",
        "tests/ray_head.py::node_environment",
        "loopback_environment(home)",
    ),
    Tie(
        "python -m benchmarks.ratings$",
        "tests/sources/test_community_notes.py::test_the_benchmark_counts_votes_across_blocks",
        "'benchmarks.ratings'",
    ),
    Tie(
        "xpose doctor --trial",
        "tests/commands/test_doctor.py::test_a_trial_gives_each_stages_rate_and_charges_the_workspace_within_its_cap",
        "trial=True",
    ),
    Tie("python docs/generate_settings.py", GENERATED, "'settings'"),
    Tie("python docs/generate_tables.py", GENERATED, "'tables'"),
    Tie(
        "python -m tests.release.surface",
        "tests/release/test_surface.py::test_no_public_name_has_gone_or_changed_and_each_new_one_is_listed",
        "surface()",
    ),
    Tie("make (install|test)$|pytest tests/", ".ci/run", "\nmake test\n"),
    Tie("make test-all$", ".ci/run", "\nmake test\nmake test-slow\n"),
    Tie("make lint$", ".ci/run", "\nmake lint\n"),
    Tie("make test-installs$", ".ci/run", "\nmake test-installs\n"),
    Tie("make test-vllm$", "Makefile", "/bin/pytest tests/vlm/real_vllm.py\n"),
    Tie(r"uv build$|pip install dist/", INSTALLS, "uv build"),
    Tie(r"pip install git\+", INSTALLS, "git+file://"),
    # It is `make install`, and then the `xpose demo` that INSTALLS runs.
    Tie("make demo$", "Makefile", "\ndemo: install\n\t$(BIN)/xpose demo\n"),
]


def tie_of(command):
    return next((tie for tie in TIES if re.match(tie.command, str(command))), None)


def kind_of(command):
    """None for a command that nothing accounts for."""
    if command.mark:
        return "marked"
    if tie_of(command):
        return "tied"
    if command.only_sets_up_the_shell:
        return "shell"
    return "run" if command.words[0] == "xpose" else None
