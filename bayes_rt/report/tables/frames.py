"""The form that the tables of a fit share."""

import pandas as pd

type Tables = dict[str, pd.DataFrame]


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its labels as columns. A user's name for them yields to a column of the same name."""
    if table.index.names == [None]:
        return table
    return table.reset_index(names=[f"{name}_id" if name in table else name for name in table.index.names])
