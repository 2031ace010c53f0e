"""Arbor with a part taken out. They exist only here: the product has no switch that turns the veto off."""

from unittest.mock import patch

from arbor_critic.decide import unreviewed
from arbor_orchestrator import choice, recipe, search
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


class SingleLoop(Campaign):
    """One change after another, each on top of the last. Only one that fails or does harm is taken back."""

    def orchestrator(self):
        onward = choice.Chooser._options

        def options(chooser, settings, made):
            return [] if made else [pair for pair in onward(chooser, settings, made) if pair[0].key not in settings]

        with (
            patch.object(search, "_backtrack", lambda *_: None),
            patch.object(recipe, "polish", lambda *_: None),
            patch.object(choice.Chooser, "_options", options),
        ):
            return super().orchestrator()


ABLATIONS = {"whole": Campaign, "single loop": SingleLoop, "no refinement": NoRefinement, "no Critic": NoCritic}
