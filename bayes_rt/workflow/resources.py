"""Seeds and progress bars, as every long job uses them."""

import sys

import numpy as np
from tqdm import tqdm

from ..data.names import whole_number


def integer_seed(random_seed: int | np.random.Generator | None) -> int:
    """A seed that can be recorded, also when the caller gave none."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**32))
    return whole_number("random_seed", random_seed, least=0)


def progress_bar(
    show: bool | None, description: str, unit: str, total: int | None = None, initial: int = 0
) -> tqdm:
    """A text bar, which needs no widgets in a notebook. By default it shows there and in a terminal."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    notebook = hasattr(shell, "kernel")
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=f" {unit}",
        file=sys.stdout if notebook else sys.stderr,
        disable=not (notebook or sys.stderr.isatty()) if show is None else not show,
        leave=False,
        mininterval=0.3,
        smoothing=0,
    )
