"""Hamiltonian Monte Carlo. A few launches leave a model's weights in doubt, and one best fit would hide that."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from arbor_orchestrator.search.grid import Floats

Energy = Callable[[Floats], tuple[float, Floats]]  # the negative log posterior, and its gradient

_MODE_STEPS = 15
_LEAPFROGS, _STEP = 6, 0.25
_SHRINK = 0.6  # of the step, after a rejection


def sample(energy: Energy, dimensions: int, count: int, seed: int) -> list[Floats]:
    """Starts from the mode, in coordinates where the prior is a standard normal."""
    random = np.random.default_rng(seed)
    options = {"maxiter": _MODE_STEPS, "ftol": 1e-3}
    position = minimize(energy, np.zeros(dimensions), jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload]
    potential, gradient = energy(position)
    step, samples = _STEP, []
    for _ in range(count):
        momentum = random.standard_normal(dimensions)
        before = potential + momentum @ momentum / 2
        moved, moved_gradient = position, gradient
        for _ in range(_LEAPFROGS):
            momentum = momentum - step / 2 * moved_gradient
            moved = moved + step * momentum
            moved_potential, moved_gradient = energy(moved)
            momentum = momentum - step / 2 * moved_gradient
        if math.log1p(-random.random()) < before - moved_potential - momentum @ momentum / 2:
            position, potential, gradient = moved, moved_potential, moved_gradient
        else:
            step *= _SHRINK
        samples.append(position)
    return samples
