"""One chain of Hamiltonian Monte Carlo with trajectories of given lengths, in whitened coordinates.

The integrator follows a standard normal's orbits exactly, and is kicked by what the gradient adds to that
normal's. A trajectory whose energy strays is run again with steps half as long. Its end counts only if the
way back would have taken as many halvings, which keeps the chain reversible (Bou-Rabee et al. 2025, WALNUTS).
"""

import functools
import math

import numba
import numpy as np

from .jit import CFunction
from .kernels import OPTIONS, as_pointer, loop
from .whitening import DONE, STOP, Affine, map_setting, whitened

# A trajectory that loses this much energy would be accepted once in fifty times.
_STRAYED, _MOST_HALVINGS = 4.0, 8
# One whose energy ranges over this much is given up, before it reaches parameters that are slow to evaluate.
_LOST = 40.0
# Columns of the record. The first three are given, and the chain writes the others.
_ANGLE, _PLANNED_STEPS, _LOG_UNIFORM, _LP, _ENERGY, _STEPS, _STEP_SIZE, _ACCEPTANCE, _DIVERGING = range(9)
# Rows of a state, and the three states that a transition needs.
_POSITION, _MOMENTUM, _GRADIENT = range(3)
_START, _END, _BACK = range(3)


@loop
def _follow(
    setting: np.ndarray,
    states: np.ndarray,
    source: int,
    energy: float,
    angle: float,
    steps: int,
    work: np.ndarray,
) -> tuple[float, float]:
    """Go from one state, which has this energy, to the next. Returns the log density and the energy there."""
    z, momentum, gradient = states[source + 1, 0], states[source + 1, 1], states[source + 1, 2]
    for i in range(z.size):
        z[i], momentum[i] = states[source, _POSITION, i], states[source, _MOMENTUM, i]
        gradient[i] = states[source, _GRADIENT, i]
    half, cos, sin, value = 0.5 * angle / steps, math.cos(angle / steps), math.sin(angle / steps), 0.0
    low = high = energy
    for _ in range(steps):
        for i in range(z.size):
            kicked = momentum[i] + half * (gradient[i] + z[i])
            z[i], momentum[i] = cos * z[i] + sin * kicked, cos * kicked - sin * z[i]
        value = whitened(setting, z, gradient, work[0], work[1])
        for i in range(z.size):
            momentum[i] += half * (gradient[i] + z[i])
        energy = _energy(value, momentum)
        low, high = min(low, energy), max(high, energy)
        if not (abs(energy) < math.inf and high - low < _LOST):
            return value, math.inf
    return value, energy


@loop
def _energy(value: float, momentum: np.ndarray) -> float:
    total = 0.0
    for i in range(momentum.size):
        total += momentum[i] * momentum[i]
    return 0.5 * total - value


@loop
def _transition(
    setting: np.ndarray, states: np.ndarray, value: float, row: np.ndarray, work: np.ndarray
) -> bool:
    """Write a transition's statistics, and say whether it moves to the end state."""
    angle, steps, energy = row[_ANGLE], int(row[_PLANNED_STEPS]), _energy(value, states[_START, _MOMENTUM])
    row[_LP], row[_ENERGY], halvings = value, energy, 0
    while True:
        end_value, end_energy = _follow(setting, states, _START, energy, angle, steps << halvings, work)
        row[_STEPS] += steps << halvings
        row[_STEP_SIZE] = angle / (steps << halvings)
        if abs(end_energy - energy) < _STRAYED:
            break
        if halvings == _MOST_HALVINGS:
            row[_DIVERGING] = 1.0
            return False
        halvings += 1
    for fewer in range(halvings):
        row[_STEPS] += steps << fewer
        if (
            abs(_follow(setting, states, _END, end_energy, -angle, steps << fewer, work)[1] - end_energy)
            < _STRAYED
        ):
            return False
    row[_ACCEPTANCE] = math.exp(min(energy - end_energy, 0.0))
    if not row[_LOG_UNIFORM] < energy - end_energy:
        return False
    row[_LP], row[_ENERGY] = end_value, end_energy
    return True


@functools.partial(CFunction, signature=numba.void(*[numba.int64] * 6), options=OPTIONS)
def run_transitions(n_draws: int, size: int, mapping: int, points: int, records: int, signals: int) -> None:
    """The first row of `points` is the start. The others are momenta, which the draws replace."""
    setting = numba.carray(as_pointer(mapping), 4, np.int64)
    rows = numba.carray(as_pointer(points), (n_draws + 1, size), np.float64)
    record = numba.carray(as_pointer(records), (n_draws, _DIVERGING + 1), np.float64)
    signal = numba.carray(as_pointer(signals), 2, np.int64)
    states, work = np.empty((_BACK + 1, _GRADIENT + 1, size)), np.empty((2, size))
    value = whitened(setting, rows[0], states[_START, _GRADIENT], work[0], work[1])
    for draw in range(n_draws):
        for i in range(size):
            states[_START, _POSITION, i], states[_START, _MOMENTUM, i] = rows[draw, i], rows[draw + 1, i]
        kept = _END if _transition(setting, states, value, record[draw], work) else _START
        for i in range(size):
            rows[draw + 1, i] = states[kept, _POSITION, i]
            states[_START, _GRADIENT, i] = states[kept, _GRADIENT, i]
        value = record[draw, _LP]
        signal[DONE] += 1
        if signal[STOP]:
            return


def run_chain(
    address: int,
    table: np.ndarray,
    affine: Affine,
    start: np.ndarray,
    angles: np.ndarray,
    steps: np.ndarray,
    rng: np.random.Generator,
    signals: np.ndarray,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A draw of z for each angle and number of steps, and their statistics by ArviZ's names."""
    points, record = (
        rng.standard_normal((len(angles) + 1, len(start))),
        np.zeros((len(angles), _DIVERGING + 1)),
    )
    points[0], record[:, _ANGLE], record[:, _PLANNED_STEPS] = start, angles, steps
    record[:, _LOG_UNIFORM] = -rng.standard_exponential(len(angles))
    arrays = (map_setting(address, table, affine), points, record, signals)
    run_transitions.from_python(len(angles), len(start), *(array.ctypes.data for array in arrays))
    taken = record[:, _STEPS].astype(np.int64)
    return points[1:], {
        "diverging": record[:, _DIVERGING] > 0,
        "energy": record[:, _ENERGY],
        "lp": record[:, _LP],
        "n_steps": taken,
        # That of a tree of NUTS with as many steps.
        "tree_depth": np.frexp(taken)[1].astype(np.int64),
        "step_size": record[:, _STEP_SIZE],
        "acceptance_rate": record[:, _ACCEPTANCE],
    }
