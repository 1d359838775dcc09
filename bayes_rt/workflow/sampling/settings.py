"""What a run of the sampler is asked for, and the tuning of NUTS that follows."""

from dataclasses import dataclass

from .convergence import MAX_R_HAT
from .nuts import Tuning

_WHITENED_WARM_UP, _ORDINARY_WARM_UP = 150, 1000
_USUAL_RATE, CAUTIOUS_RATE = 0.8, 0.9
# With many parameters, longer steps diverge in some tail.
_MANY, _SHORT_STEP = 60, 0.7


@dataclass(frozen=True)
class Settings:
    """What to draw, and when the draws are good enough."""

    draws: int = 1000
    chains: int = 4
    tune: int | None = None
    target_accept: float | None = None
    cores: int = 1
    max_draws: int = 8000
    min_ess: float = 400
    max_r_hat: float = MAX_R_HAT


def nuts_tuning(settings: Settings, size: int, whitened: bool) -> Tuning:
    # In few dimensions a draw takes seven steps at either rate, and the shorter ones diverge less.
    rate = settings.target_accept or (CAUTIOUS_RATE if size < _MANY else _USUAL_RATE)
    if not whitened:
        return Tuning(rate, settings.tune or _ORDINARY_WARM_UP)
    warm_up = min(_WHITENED_WARM_UP, max(_WHITENED_WARM_UP, settings.draws) // 2)
    return Tuning(rate, settings.tune or warm_up, _SHORT_STEP if size >= _MANY else Tuning.max_step)
