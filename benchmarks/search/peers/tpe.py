"""Optuna's TPE. A crash counts as the worst result."""

import warnings

import optuna

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def search(objective, budget, seed, multivariate=False):
    def rank(trial, key, count):
        if key in objective.ordered:
            return trial.suggest_int(key, 0, count - 1)
        return trial.suggest_categorical(key, range(count))

    def launch(trial):
        return objective.launch(tuple(rank(trial, key, len(values)) for key, values in objective.knobs.items()))

    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=multivariate)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(dict(zip(objective.knobs, objective.start, strict=True)))
    study.optimize(launch, n_trials=budget)


def search_jointly(objective, budget, seed):
    search(objective, budget, seed, multivariate=True)
