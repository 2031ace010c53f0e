"""A campaign as `--json` prints it."""

from typing import Any

from arbor_schemas.state import State
from arbor_schemas.views import accuracy, answer, frontier, measuring, points, summary
from arbor_schemas.views.changes import changes
from arbor_schemas.views.ending import ending
from arbor_schemas.views.next_steps import next_steps
from arbor_schemas.views.steerings import steering_rows


def campaign_json(state: State, now: float | None, patch: str | None = None) -> dict[str, Any]:
    best = summary.best_node(state)
    device_change = answer.device_change(state, best)
    dataset_fit = answer.dataset_fit(state)
    soak = answer.sustained_run(state, state.nodes[best].settings)
    return summary.summary(state, now, patch) | {
        "ending": ending(state, running=now is not None),
        "next_steps": next_steps(state, running=now is not None),
        "changes": changes(state),
        "steerings": steering_rows(state),
        **points.points_json(state),
        "commands": frontier.segment_rows(state),
        "accuracy": accuracy.accuracy_summary(state),
        "offers": accuracy.offers(state),
        "device_change": device_change._asdict() if device_change else None,
        "dataset_fit": dataset_fit.model_dump() if dataset_fit else None,
        "soak": soak._asdict() if soak else None,
        **measuring.measuring_json(state),
    }
