"""What a reader must know beside "within the limit", which would be taken to mean the campaign file's limit."""

from collections.abc import Iterator

from arbor_cli.view.wording import number
from arbor_schemas.state import ROOT, State
from arbor_schemas.views import summary
from arbor_schemas.views.accuracy import accuracy_summary


def accuracy_notices(state: State) -> Iterator[str]:
    written, in_force = state.started.spec.goal.accuracy.max_kl, state.spec.goal.accuracy.max_kl
    if written != in_force:
        yield f"The KL limit was changed from {written:g} to {in_force:g} during the campaign."
    found = accuracy_summary(state)
    if found["kl"] is not None and found["kl"] > in_force and not found["violations"]:
        noise = number(accuracy_summary(state, ROOT)["kl"])
        yield f"More than the KL limit was allowed, since two launches of the original differ by {noise}."
    for score in summary.retested_task_scores(state, state.nodes[summary.best_node(state)].settings):
        yield f"One launch scored {number(score)}, under the limit. That could be chance, so the launch was repeated."
