"""SMAC, with its random forest. A crash counts as the worst result."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from ConfigSpace import Categorical, ConfigurationSpace, Integer
from smac import HyperparameterOptimizationFacade as Facade
from smac import Scenario
from smac.main.exceptions import ConfigurationSpaceExhaustedException
from smac.model.random_forest import RandomForest
from smac.runhistory import TrialInfo, TrialValue

logging.getLogger("smac").setLevel(logging.ERROR)

INITIAL_SHARE = 0.25  # of the budget, at most
CHALLENGERS = 2_000  # random points that are scored for each launch, beside the local search


def search(objective, budget, seed):
    space = ConfigurationSpace(seed=seed)
    for (key, values), default in zip(objective.knobs.items(), objective.start, strict=True):
        if key in objective.ordered:
            space.add(Integer(key, (0, len(values) - 1), default=default))
        else:
            space.add(Categorical(key, range(len(values)), default=default))
    budget = min(budget, objective.size)
    with TemporaryDirectory() as folder:  # SMAC always writes its scenario
        scenario = Scenario(space, output_directory=Path(folder), deterministic=True, n_trials=budget, seed=seed)
        smac = Facade(
            scenario,
            model=forest(scenario),
            acquisition_maximizer=Facade.get_acquisition_maximizer(scenario, challengers=CHALLENGERS),
            initial_design=Facade.get_initial_design(scenario, max_ratio=INITIAL_SHARE),
            # Its default of every eighth launch suits budgets of hundreds.
            config_selector=Facade.get_config_selector(scenario, retrain_after=1, retries=1000),
            logging_level=False,
        )

        def launch(trial):
            reading = objective.launch(tuple(int(trial.config[key]) for key in objective.knobs))
            _, original = objective.launched[0]
            smac.tell(trial, TrialValue(cost=-reading / original), save=False)

        launch(TrialInfo(space.get_default_configuration(), seed=0))
        while len(objective.launched) < budget:
            try:
                launch(smac.ask())
            except (ConfigurationSpaceExhaustedException, StopIteration):
                break


def forest(scenario):
    """The facade's forest, without its room for a million leaves in each tree, which takes seconds to allocate."""
    return RandomForest(
        scenario.configspace,
        log_y=True,
        n_trees=10,
        ratio_features=1.0,
        min_samples_split=2,
        min_samples_leaf=1,
        max_leaf_nodes=scenario.n_trials,
        n_jobs=1,
        seed=scenario.seed,
    )
