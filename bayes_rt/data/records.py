"""What the immutable records share: read-only arrays, and labels that survive netCDF."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

# Positions, a mask or a slice.
type Rows = np.ndarray | list[int] | slice


def freeze(record: object, **dtypes: DTypeLike) -> None:
    """Replace the named fields of a frozen dataclass by read-only views of the given types."""
    for name, dtype in dtypes.items():
        value = getattr(record, name)
        if value is not None:
            view = np.ascontiguousarray(value, dtype=dtype).view()
            view.flags.writeable = False
            object.__setattr__(record, name, view)


def text_array(labels: Iterable[object]) -> np.ndarray:
    """Labels as an array that netCDF can hold, even when there are none."""
    return np.array([str(label) for label in labels], dtype=str)


def storable(values: pd.Index | pd.Series) -> np.ndarray:
    """Numbers and booleans as they are, and anything else as text."""
    array = values.to_numpy()
    return array if array.dtype.kind in "biuf" else text_array(array)


def tables_text(notes: tuple[str, ...], tables: dict[str, pd.DataFrame]) -> str:
    """Sentences, and below them each table that has rows."""
    shown = [
        f"{title}\n{table.to_string(max_rows=50 if title == 'Items' else 12, float_format='{:.4g}'.format)}"
        for title, table in tables.items()
        if len(table)
    ]
    return "\n\n".join(["\n".join(notes), *shown])
