"""Tables of groups or scales, one below the other."""

from collections.abc import Mapping

import pandas as pd


def stacked(tables: Mapping[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """One table, whose first column holds the keys. It keeps the first table's attributes."""
    whole = pd.concat(tables, names=[name]).reset_index(name).reset_index(drop=True)
    whole.attrs = next(iter(tables.values())).attrs
    return whole
