"""The one place that chooses an engine for a test model."""

from ...parts.tests.composition import ItemModel
from .engine import Engine
from .general import General
from .scales.engine import SeveralScales
from .states.engine import States
from .tuned import Line, Plane

# The more an engine assumes, the faster it is, and the earlier it stands.
ENGINES: tuple[type[Engine], ...] = (Line, Plane, General, States, SeveralScales)


def choose_engine(model: ItemModel) -> Engine:
    """The first engine whose assumptions all hold."""
    for engine in ENGINES:
        if engine.assumes.isdisjoint(model.breaks):
            return engine(model)
    nearest = min((engine.assumes & model.breaks for engine in reversed(ENGINES)), key=len)
    raise ValueError(
        "The persons of this combination of parts cannot be integrated out. The nearest engine assumes "
        f"{' and '.join(sorted(assumption.value for assumption in nearest))}."
    )
