"""The part of the knowledge base that a new campaign stores with its inputs."""

from collections import Counter

from arbor_schemas.views.knowledge import MAX_SOURCES, Context, Knowledge


def recallable(knowledge: Knowledge) -> Knowledge:
    """Without the campaigns that later ones of the same context hide, so that a nightly run's input stops growing."""
    later = Counter[Context]()
    latest_first = []
    for experience in reversed(knowledge.experiences):
        if later[experience.context] < MAX_SOURCES or experience.patches:
            latest_first.append(experience)
        later[experience.context] += 1
    return Knowledge(format=1, experiences=tuple(reversed(latest_first)))
