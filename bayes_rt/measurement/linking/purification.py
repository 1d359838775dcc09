"""Finding the items that may set a scale, when some differ between two forms or groups."""

from collections.abc import Callable

import numpy as np
import pandas as pd


def purify(
    judge: Callable[[np.ndarray], pd.DataFrame], candidates: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """The last judgement, and the anchors that it rests on.

    An item that differs pulls the scale towards itself and away from the others. So the worst are set aside
    and all are judged again, until none of the rest is flagged or half are gone.

    Parameters
    ----------
    judge
        From a mask of anchors to a row per item, with ``flagged``, and ``p_value`` and ``gap`` to rank by.
    candidates
        The mask of the items that may be anchors.
    """
    anchors, fewest = candidates.copy(), max(2, (candidates.sum() + 1) // 2)
    while True:
        table = judge(anchors)
        suspects = table[table["flagged"] & anchors].sort_values(["p_value", "gap"], ascending=[True, False])
        worst = suspects.index[: max(0, min((len(suspects) + 3) // 4, anchors.sum() - fewest))]
        if not len(worst):
            return table, anchors
        anchors[worst] = False
