"""`clean`: erases the work that neither the workspace's settings nor a saved model needs."""

from xpose_ray.commands.build import stages_for
from xpose_ray.common.model_pins import StoredPins
from xpose_ray.config.loading import config_from
from xpose_ray.evidence.embeddings.stage import TowersStage
from xpose_ray.library.index import LibraryIndex
from xpose_ray.removal.doomed import Doomed, index_folders
from xpose_ray.removal.erasing import RemovalReport, erase
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.model_files import model_cards

# Searches and judgements were paid for, and photo comparisons serve every later search. An unfinished post may yet
# take up any work that was once planned for it.
_UNNEEDED = """
    SELECT key FROM stored_outcomes
    WHERE stage NOT IN ('import', 'calls', 'verdicts', 'judge') AND recipe NOT IN (FROM towers)
    EXCEPT SELECT key FROM planned
    EXCEPT SELECT unnest(units) FROM stored_plans SEMI JOIN unfinished_posts USING (post_id)
    EXCEPT SELECT key FROM stored_photo_views EXCEPT SELECT key FROM stored_photo_comparisons"""
_TOWERS_IN_USE = "SELECT DISTINCT recipe FROM outcomes WHERE stage = 'embeddings'"


def clean(workspace: Workspace, dry_run: bool) -> RemovalReport:
    return erase(workspace, lambda: _leftovers(workspace), dry_run)


def _leftovers(workspace: Workspace) -> Doomed:
    doomed, cards = Doomed(workspace), model_cards(workspace).values()
    settings, pins = workspace.manifest.settings, StoredPins(workspace.manifest.revisions)
    stages = stages_for(config_from(settings), workspace, pins) if settings else []
    # No plan names the vectors of a post that `check` has left to a later command.
    towers = {recipe for stage in stages if isinstance(stage, TowersStage) for recipe in stage.towers}
    towers |= doomed.ids(_TOWERS_IN_USE) | {own["recipe"] for card in cards for own in card.get("encoder", {}).values()}
    doomed.add_units(doomed.ids(_UNNEEDED, towers=towers))
    doomed.add_unused()
    for index in (index for stage in stages for index in stage.searches if isinstance(index, LibraryIndex)):
        doomed.erasure.folders |= {*index_folders(workspace, f"{index.name}-vectors-")} - {index.vectors_folder}
    return doomed
