"""The usual tuners, given the same knobs and launches. Each returns the changes that it hands back.

They start from the defaults, know which knobs are ordered, and count a crash as the worst result. They pay for a final
comparison, of three pairs, which is the least that Arbor pays; their answer stands whatever it shows.
"""

import math
import random
import warnings

import optuna

FINAL_LAUNCHES = 6
optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)

SAMPLERS = {
    "TPE": lambda seed: optuna.samplers.TPESampler(seed=seed, multivariate=False),
    "multivariate TPE": lambda seed: optuna.samplers.TPESampler(seed=seed, multivariate=True),
    "random": optuna.samplers.RandomSampler,
}


def tune(sampler, server, noise, launches, seed):
    luck = random.Random(seed)
    sizes = {key: sorted(values, key=int) for key, values in server.knobs.items() if values[0].isdigit()}

    def settings(trial):
        return {
            key: sizes[key][trial.suggest_int(key, 0, len(values) - 1)]
            if key in sizes
            else trial.suggest_categorical(key, values)
            for key, values in server.knobs.items()
        }

    def launch(trial):
        chosen = settings(trial)
        return 0 if server.fault(chosen) else server.speed(chosen) * math.exp(luck.gauss(0, noise))

    study = optuna.create_study(direction="maximize", sampler=SAMPLERS[sampler](seed))
    study.enqueue_trial({key: sizes[key].index(v) if key in sizes else v for key, v in server.defaults.items()})
    study.optimize(launch, n_trials=launches - FINAL_LAUNCHES)
    return settings(optuna.trial.FixedTrial(study.best_params))
