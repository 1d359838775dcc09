"""The layouts in which experiment software writes its results become grids of text, under a row of names."""

import csv
import json
import re
from collections.abc import Mapping, Sequence

import pandas as pd

from .. import limits
from ..names import counted
from .cells import cell_text

IBEX_MARK = "# Columns below this comment are as follows"
EPRIME_MARK = "*** Header Start ***"
_IBEX_COLUMN = re.compile(r"#\s*(\d+)\. (.+?)\.?\s*")


def _grid(records: Sequence[Mapping[str, str]]) -> pd.DataFrame:
    names = list(dict.fromkeys(name for record in records for name in record))
    limits.check_size("cells", len(records) * len(names), limits.MAX_CELLS)
    return pd.DataFrame(
        [names, *([record.get(name, "") for name in names] for record in records)], dtype="str"
    )


def json_grid(content: str, by_line: bool) -> pd.DataFrame:
    """A list of records, as jsPsych writes it, or an object of columns. Nested fields are named a.b."""
    try:
        parsed = (
            [json.loads(line) for line in re.split(r"[\r\n]", content) if line.strip()]
            if by_line
            else json.loads(content)
        )
        if (
            isinstance(parsed, dict)
            and len(parsed) == 1
            and isinstance(inner := next(iter(parsed.values())), list)
        ):
            parsed = inner if inner and isinstance(inner[0], dict) else parsed
        if isinstance(parsed, dict):
            parsed = pd.DataFrame(parsed, dtype=object).to_dict("records")
        # Some servers keep a list of records for each participant.
        records = [record for part in parsed for record in (part if isinstance(part, list) else [part])]
        return _grid([_flat(record) for record in records])
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"The file is not JSON with a record for each row: {error}") from None


def _flat(record: Mapping[str, object], prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for name, value in record.items():
        cells |= (
            _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: cell_text(value)}
        )
    return cells


def ibex_grid(content: str, names: Sequence[str] | None) -> pd.DataFrame:
    """Ibex and PCIbex name their columns in comments, anew wherever the kind of row changes."""
    current, records = dict(enumerate(names or (), 1)), []
    for line in re.split(r"[\r\n]+", content):
        if names is None and (column := _IBEX_COLUMN.fullmatch(line)):
            number, name = int(column[1]), column[2]
            taken = [current[k] for k in current if k < number]
            current[number] = f"{name} {number}" if name in taken else name
        elif line.strip() and not line.startswith("#"):
            # Ibex writes a comma in a field as %2C, and quotes mean nothing.
            cells = next(csv.reader([line], quoting=csv.QUOTE_NONE))
            if not all(k + 1 in current for k in range(len(cells))):
                raise ValueError(
                    f"A row has {counted(len(cells), 'field')}, but only {len(current)} have names: "
                    f"{line[:80]!r}. List them all in names=."
                )
            records.append({current[k + 1]: cell.replace("%2C", ",") for k, cell in enumerate(cells)})
    return _grid(records)


def eprime_grid(content: str) -> pd.DataFrame:
    """An E-Prime log: a row for each innermost frame, with the fields of the header and outer frames."""
    header: dict[str, str] = {}
    fields, level = header, 0
    rows: list[tuple[int, dict[str, str]]] = []
    for line in map(str.strip, content.splitlines()):
        name, colon, value = line.partition(":")
        if line == "*** LogFrame Start ***":
            fields = {}
        elif line == "*** LogFrame End ***":
            # A frame is written after those inside it.
            start = len(rows)
            while start and rows[start - 1][0] > level:
                start -= 1
            rows[start:] = [(level, fields | inner) for _, inner in rows[start:]] or [(level, fields)]
        elif name == "Level" and value.strip().isdecimal():
            level = int(value)
        elif colon and name != "LevelName":
            fields[name] = value
    return _grid([header | row for _, row in rows])
