"""Arbor with a part taken out. They exist only here: the product has no switch that turns the veto off."""

from unittest.mock import patch

from arbor_critic.decide import unreviewed
from arbor_orchestrator.search.candidates import Candidates
from arbor_schemas import events as e
from tests.support.sim import Campaign


class NoRefinement(Campaign):
    """An idea that failed does not return in another form."""

    def must(self, who, *events):
        return super().must(who, *(x for x in events if not (who == "critic" and isinstance(x, e.ActionsOffered))))


class NoCritic(Campaign):
    """Whatever did not crash is believed, and whatever is proposed is approved."""

    def critic(self):
        if trial := unreviewed(self.state):
            findings = (e.Finding(rule="exit", detail="it failed"),) if trial.measurement.failure else ()
            verdict = "crashed" if findings else "sound"
            return self.must("critic", e.TrialReviewed(trial=trial.id, verdict=verdict, findings=findings))
        proposed = self.state.open_proposal and self.state.open_proposal.event
        return proposed and self.must("critic", e.ProposalApproved(proposal=proposed.proposal, trials=proposed.trials))


class OneAtATime(Campaign):
    """Each launch changes one setting of the best so far."""

    def orchestrator(self):
        with (
            patch.object(Candidates, "explore", lambda candidates, parents: candidates.add_neighbours(parents[0])),
            patch.object(Candidates, "diversified", lambda candidates, _: candidates.best(1)),
        ):
            return super().orchestrator()


ABLATIONS = {"whole": Campaign, "one at a time": OneAtATime, "no refinement": NoRefinement, "no Critic": NoCritic}
