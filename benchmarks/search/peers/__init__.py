"""The peers: standard tuners, given the same knobs and launches as Arbor.

They start from the defaults and know which knobs are ordered. They pay for a final comparison of three pairs, and hand
back their best measurement whatever that comparison would show.
"""

from importlib import import_module

from benchmarks.search.peers.objective import Objective

FINAL_LAUNCHES = 6

# A module and a function, by name, so that a library is imported only when its peer is run.
PEERS = {
    "random": ("uniform", "search"),
    "tpe": ("tpe", "search"),
    "multivariate-tpe": ("tpe", "search_jointly"),
    "gp": ("gp", "search"),
    "smac": ("smac_forest", "search"),
}


def tune(peer, server, noise, launches, seed):
    """The settings that the peer hands back."""
    objective = Objective(server, noise, seed)
    module, function = PEERS[peer]
    search = getattr(import_module(f"{__name__}.{module}"), function)
    budget = launches - FINAL_LAUNCHES
    if budget <= 1 or not objective.knobs:
        return objective.defaults
    search(objective, budget, seed)
    return objective.best()
