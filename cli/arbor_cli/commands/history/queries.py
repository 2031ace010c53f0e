"""`arbor status` and `tree`."""

from arbor_cli import patches
from arbor_cli.commands import gating
from arbor_cli.commands.history.snapshots import read_campaign
from arbor_cli.home import Home
from arbor_cli.view import absence, result, text
from arbor_cli.view.tree import tree_lines
from arbor_schemas.views import summary


def status(prefix: str | None, require: list[str] | None, json: bool) -> None:
    required = gating.parse(require)
    snapshot, state = read_campaign(prefix, with_patches=True)
    Home.locate().refuse_if_events_were_lost(state)
    if json:
        text.print_json(snapshot.as_json(state) | gating.as_json(state, required))
    elif state.result:
        patch_file = patches.save(Home.locate(), state, snapshot.patches[state.id])
        text.print_lines(result.result_lines(state, patch_file))
    else:
        text.print_lines(absence.overview(state, snapshot.now(state), snapshot.absent[state.id]))
    gating.enforce(state, required)


def tree(prefix: str | None, json: bool) -> None:
    _, state = read_campaign(prefix)
    nodes = summary.node_rows(state)
    if json:
        text.print_json({"campaign": state.id, "nodes": nodes})
    else:
        text.print_styled(tree_lines(nodes))
