"""`check`: import, build and give findings. A few posts are done in this process, by the same stages and keys."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial

import pyarrow.compute as pc

from xpose_ray.assessing.influence import assessor_of
from xpose_ray.assessing.verdicts import predict_verdicts, record_verdicts
from xpose_ray.assessing.zero_shot import NOBODY, assess_zero_shot
from xpose_ray.commands.build import plan_build
from xpose_ray.commands.check.evidence_sources import notes_on_sources
from xpose_ray.commands.check.importing import import_for_check
from xpose_ray.commands.check.inputs import Asked, StoredPost
from xpose_ray.commands.check.results import CheckReport, results
from xpose_ray.commands.check.settings import CheckSettings
from xpose_ray.commands.runners import runner_for
from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.datasets.content_set import ContentSet, inputs_for
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.engine.build import BuildReport
from xpose_ray.errors import SetupError
from xpose_ray.evidence.calls import live_providers
from xpose_ray.evidence.embeddings.own_vectors import Embedder
from xpose_ray.library.outdated import following_the_library, mark_built, outdated_posts
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.page_extraction import extract_outdated_pages
from xpose_ray.training.models import Model
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table

# Finding those that a fact-check bears on takes a second for this many. In a larger workspace, a build does it.
MOST_POSTS_TO_FOLLOW = 5000


def check(
    workspace: Workspace, asked: Asked, model: Model | None, settings: CheckSettings, progress: Progress
) -> CheckReport:
    """For a model that reads no evidence nothing is built, so nothing is searched for or paid for."""
    config, needs_evidence = settings.assessing, not (model and model.reads)
    built, verdicts, notes = None, [], asked.notes
    assessor = assessor_of(model) if model else NOBODY
    with ExitStack() as cleanup:
        with workspace.writing() as run_id:
            if model and needs_evidence:
                # The hub may have moved on since the model was trained.
                workspace.update_manifest(revisions=model.card["revisions"] | workspace.manifest.revisions)
            importer = Importer(workspace, run_id)
            approve = partial(_approve, workspace, settings) if needs_evidence else lambda known, new: None
            post_ids, problems = import_for_check(importer, asked, config, approve)
            if (ready := _among(workspace.around(post_ids), post_ids, "posts")) and needs_evidence:
                built = _build(workspace, ready, settings.building, bool(model), run_id, progress, cleanup)
        workspace = workspace.around(post_ids)
        if built:
            notes = [*notes, *notes_on_sources(workspace, config, ready)]
            # The spending cap can leave some unfinished.
            ready = _among(workspace, ready, "(FROM posts ANTI JOIN unfinished_posts USING (post_id))")
        if ready:
            runner = runner_for(len(ready), config.run, cleanup)
            posts = PostSet(workspace, config, ready, Embedder(runner, progress))
            if model:
                verdicts = predict_verdicts(posts, model)
                notes = [*notes, *_on_missing_replies(inputs_for(posts, model.detector_settings))]
            else:
                rows = range(len(posts.posts))
                assessor, assessments = assess_zero_shot(posts, rows, config.judge, runner, progress, needs_quotes=True)
                verdicts = record_verdicts(posts, assessor, assessments)
    texts = [post.text or "" for post in asked.posts]
    found = results(workspace, post_ids, texts, problems, verdicts, config if needs_evidence else None)
    of_import = dict(importer.report.problems)
    return CheckReport(found, assessor.name, assessor.calibrated, built, of_import, notes, workspace.location)


def catch_up(
    workspace: Workspace, asked: Asked, model: Model | None, settings: CheckSettings, progress: Progress
) -> list[str]:
    """Checks the earlier posts that are out of date, and returns what there is to say of that."""
    if (model and model.reads) or not (post_ids := outdated_posts(workspace)):
        return []
    posts = counted(len(post_ids), "earlier post")
    if len(post_ids) > settings.assessing.run.in_process_posts:
        remedy = "Run `xpose build`" + (f", and then `xpose evaluate --model {model.name}`" if model else "")
        return [f"Changes to the library bear on {posts}, which is too many for `check`. {remedy}."]
    before = workspace.current("findings", ["post_id", "finding"], about={"post_id": post_ids}).to_pylist()
    found = {row["post_id"]: row["finding"] for row in before}
    stored = replace(asked, posts=[StoredPost(post_id, None) for post_id in post_ids])
    changes = [
        f"  {post['post_id']} is now {post['finding']}."
        for post in check(workspace, stored, model, settings, progress).posts
        if post.get("finding") not in (None, found.get(post["post_id"]))
    ]
    return [f"Changes to the library bore on {posts}, now up to date.", *changes]


def _on_missing_replies(shown: PostSet) -> Iterator[str]:
    if isinstance(shown, ContentSet) and shown.reads.replies and (alone := len(shown.posts) - len(shown.replies)):
        yield f"Posts judged with no replies: {alone:,}. Add theirs with `xpose import replies`."


def _approve(workspace: Workspace, settings: CheckSettings, post_ids: Collection[str], new: int) -> None:
    """A workspace has one set of evidence settings, so a change to them redoes its earlier posts."""
    config = settings.building
    if new and config.encoder.kind == "imported":
        raise SetupError(
            f"{new:,} of these posts are new, and encoder.kind=imported has only the vectors that a data set "
            "brought. Build and train with another encoder to check them."
        )
    if not workspace.manifest.plan_digests:
        return
    build = plan_build(workspace, config, only=[])
    earlier = len(set(build.post_ids.to_pylist()) - set(post_ids))
    if earlier > config.run.in_process_posts or (
        earlier and any(stage.name == "calls" for stage in build.changed_stages)
    ):
        raise SetupError(
            f"The evidence settings are not those of the last build, so {counted(earlier, 'earlier post')} in "
            f"{workspace.location} would be done again. Nothing was checked. Either check in a new workspace, giving "
            "--model the model's folder, or first run `xpose build` with the same options."
        )


def _build(
    workspace: Workspace,
    post_ids: Sequence[str],
    config: Config,
    has_detector: bool,
    run_id: str,
    progress: Progress,
    cleanup: ExitStack,
) -> BuildReport:
    extract_outdated_pages(workspace, run_id, config.fetch.extract_timeout_s)
    build = plan_build(workspace, config, only=post_ids, defers_vectors=not has_detector)
    if len(build.post_ids) > len(post_ids):
        progress.note("The settings differ from the last build's, so the earlier posts are built too.")
    # Searches and downloads come across fact-checks, which may bear on earlier posts.
    follows = live_providers(config) and workspace.count_stored("posts", pc.scalar(True)) <= MOST_POSTS_TO_FOLLOW
    with following_the_library(workspace, run_id) if follows else nullcontext():
        report = build.run(run_id, runner_for(len(build.post_ids), config.run, cleanup), progress)
    mark_built(workspace, run_id, set(build.post_ids.to_pylist()))
    return report


def _among(workspace: Workspace, post_ids: Sequence[str], posts: str) -> list[str]:
    query = f"SELECT post_id FROM {posts} SEMI JOIN checked USING (post_id) ORDER BY commit_id, position"
    return list(workspace.query(query, checked=string_table(post_id=post_ids))["post_id"].to_pylist())
