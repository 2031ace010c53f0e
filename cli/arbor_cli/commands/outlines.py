"""What `plan` and `clean` need to know of every campaign, without its trials."""

from typing import NamedTuple

from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.events import CampaignStarted
from arbor_schemas.state import State
from arbor_schemas.views.answer_files import answer_words
from arbor_schemas.views.knowledge import Context, context


class Outline(NamedTuple):
    campaign: str
    started: CampaignStarted
    context: Context | None  # once the host has been surveyed
    calibrated: bool
    finished: bool
    answer_words: frozenset[str]


def outline(state: State) -> Outline:
    return Outline(
        campaign=state.id,
        started=state.started,
        context=context(state) if state.survey else None,
        calibrated=bool(calibrations(state)),
        finished=state.result is not None,
        answer_words=answer_words(state),
    )
