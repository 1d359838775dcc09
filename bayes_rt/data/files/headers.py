"""Where the table lies in a grid of text cells: its title, header and last row."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..names import counted

HEAD_ROWS = 100  # rows that decide the separator and the header
END_OF_FILE = "END OF FILE"
_QUALTRICS = {"ResponseId": "Response ID", "StartDate": "Start Date", "V1": "ResponseID"}
_SUMMARY_ROW = r"(grand )?(totals?|sum|mean|average|summe|gesamt|合计|总计):?"


def _is_number(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.fullmatch(r"[+-]?[\d.,]+")


def starts_with_names(grid: pd.DataFrame) -> bool:
    first = grid.iloc[0]
    recurs = any((column == column.iloc[0]).sum() > 1 for _, column in grid.items())
    return (
        len(grid) > 1 and first.is_unique and not (recurs or _is_number(first).any() or (first == "").any())
    )


def below_title(grid: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Start at the header: the first row that fills most columns, unless a fuller row of names follows."""
    head = grid.iloc[:HEAD_ROWS].astype("str")
    filled = (head != "").sum(axis=1).to_numpy()
    row = int(np.argmax(2 * filled > filled.max()))
    while row + 1 < len(head) and filled[row] < filled.max():
        below = head.iloc[row + 1]
        is_names = starts_with_names(head.iloc[row + 1 :].loc[:, below != ""])
        if filled[row + 1] < filled[row] or not is_names:
            break
        row += 1
    return from_row(grid, row, notes)


def from_row(grid: pd.DataFrame, row: int, notes: list[str]) -> pd.DataFrame:
    if row:
        notes.append(f"Left out {counted(row, 'row')} above the header; skip= overrides that.")
    return grid.iloc[row:]


def _without_other_headers(grid: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The rows below the header, less Qualtrics' further header rows and those of joined files."""
    names, body = list(grid.iloc[0]), grid.iloc[1:]
    top = [" ".join(row) for row in body.iloc[:2].astype("str").to_numpy()]
    extra = max((k + 1 for k, row in enumerate(top) if '{"ImportId":' in row), default=0)
    if not extra and top and any(name in names and words in top[0] for name, words in _QUALTRICS.items()):
        extra = 1
    if extra:
        notes.append(f"Left out {counted(extra, 'further header row')}, as Qualtrics writes them.")
        body = body.iloc[extra:]
    ends = (body.iloc[:, 0] == END_OF_FILE).to_numpy()
    again = np.ones(len(body), bool)
    for _, column in body.items():
        again &= column.isin(names).to_numpy() if again.any() else False
    starts = [
        k for k in np.flatnonzero(again).tolist() if sorted(body.iloc[k]) == sorted(names) and len(names) > 1
    ]
    if not starts and not ends.any():
        return body
    notes.append(
        f"Left out {counted(len(starts) + int(ends.sum()), 'row')} with the header again, or a file's end."
    )
    blocks = []
    for start, end in itertools.pairwise([-1, *starts, len(body)]):
        block = body.iloc[start + 1 : end][~ends[start + 1 : end]].astype("str")
        order = list(body.iloc[start]) if start >= 0 else names
        blocks.append(
            block if order == names else block[[order.index(n) for n in names]].set_axis(body.columns, axis=1)
        )
    return pd.concat(blocks).astype("category")


def named_columns(
    grid: pd.DataFrame, header: bool, names: Sequence[str] | None, notes: list[str]
) -> pd.DataFrame:
    """The rows of data, under the names of their columns. A column with no name and no cell is left out."""
    body = _without_other_headers(grid, notes) if header else grid
    if names is None:
        names = list(grid.iloc[0]) if header else [f"V{k + 1}" for k in range(grid.shape[1])]
    if len(names) != grid.shape[1]:
        raise ValueError(f"names= has {counted(len(names), 'name')} for {counted(grid.shape[1], 'column')}.")
    columns: dict[str, pd.Series] = {}
    for k, name in enumerate(names):
        column = body[k].cat.remove_unused_categories()
        if name in columns and not columns[name].astype("str").equals(column.astype("str")):
            raise ValueError(
                f"Two columns are named {name!r}. Rename one, or say where the header is with skip=, "
                "or that there is none with header=False."
            )
        if name or (column.cat.categories != "").any():
            columns[name or f"V{k + 1}"] = column
    return pd.DataFrame(columns, copy=False)


def check_last_row(table: pd.DataFrame) -> None:
    name, label = next((name, column.iloc[-1]) for name, column in table.items() if column.iloc[-1])
    if re.fullmatch(_SUMMARY_ROW, label.lower()) and (table[name] == label).sum() == 1:
        raise ValueError(
            f"The last row has {label!r} in column {name!r}, so it looks like a summary and not data. "
            "Leave it out with footer=1, or keep it with footer=0."
        )
