"""Files that know the types of their columns: SPSS, Stata, R and Parquet."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from .. import limits
from ..columns import as_codes, clean_text
from ..names import listing
from ..value_labels import ValueLabels
from .grids import without_blank_rows


def read_typed(
    path: Path, encoding: str | None, missing: list[str], notes: list[str]
) -> tuple[pd.DataFrame, ValueLabels]:
    """Return the file's frame, and the labels of its values."""
    labels = ValueLabels()
    match path.suffix.lower():
        case ".parquet" | ".pq":
            frame = _read_parquet(path)
        case ".sav" | ".zsav" | ".dta":
            frame = _read_labelled(path, encoding, labels)
        case _:
            frame = _read_r(path, encoding, labels)
    for name in frame.columns[frame.dtypes == "str"]:
        frame[name] = frame[name].str.strip().replace("", np.nan)
    # A row that has a label of its own in the index is not blank.
    if frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.name is None:
        frame = without_blank_rows(frame, frame.notna().any(axis=1).to_numpy(), notes).reset_index(drop=True)
    frame = frame.rename(columns=lambda name: clean_text(str(name)))
    return frame.mask(frame.isin([*missing, *as_codes(missing)])) if missing else frame, labels


def _unreadable(path: Path, error: Exception) -> ValueError:
    return ValueError(f"{path.name} is not a readable {path.suffix} file: {error}")


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        shape = pyarrow.parquet.read_metadata(path)
        limits.check_size("cells", shape.num_rows * shape.num_columns, limits.MAX_CELLS)
        return pd.read_parquet(path)
    except pa.ArrowException as error:
        raise _unreadable(path, error) from None


def _read_labelled(path: Path, encoding: str | None, labels: ValueLabels) -> pd.DataFrame:
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        _, meta = read(path, metadataonly=True, encoding=encoding)
        limits.check_size("cells", (meta.number_rows or 0) * len(meta.column_names), limits.MAX_CELLS)
        frame = pd.DataFrame(read(path, encoding=encoding)[0])
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _unreadable(path, error) from None
    labels.update({name: dict(named.items()) for name, named in meta.variable_value_labels.items()})
    # Stata's whole numbers come as objects where some are missing.
    return frame.infer_objects()


class _Labelled(NamedTuple):
    """What R's haven package makes of an SPSS or Stata column."""

    values: np.ndarray
    attributes: Mapping


def _read_r(path: Path, encoding: str | None, labels: ValueLabels) -> pd.DataFrame:
    import rdata

    def data_frame(columns: dict, attributes: Mapping) -> pd.DataFrame:
        for name, column in columns.items():
            if isinstance(column, _Labelled):
                columns[name] = column.values
                if (named := column.attributes.get("labels")) is not None:
                    labels[str(name)] = dict(
                        zip(named.to_numpy().tolist(), named.to_series().index, strict=True)
                    )
        return rdata.conversion.dataframe_constructor(columns, attributes)

    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "haven_labelled": _Labelled, "data.frame": data_frame}
    read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
    try:
        # rdata warns of each class that it reads as its parent, such as a tibble.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            found = read(path, default_encoding=encoding, constructor_dict=classes)
    except (ValueError, NotImplementedError, EOFError, OSError, AssertionError) as error:
        raise _unreadable(path, error) from None
    objects = found if isinstance(found, dict) else {path.stem: found}
    tables = [value for value in objects.values() if getattr(value, "ndim", 0) == 2]
    if len(tables) != 1:
        raise ValueError(
            f"{path.name} should hold one data frame, but has {listing(objects)}. Save one with saveRDS."
        )
    frame = pd.DataFrame(tables[0].to_pandas() if hasattr(tables[0], "to_pandas") else tables[0])
    limits.check_size("cells", frame.size, limits.MAX_CELLS)
    for name, column in frame.items():
        if column.dtype in ("string", "Int32"):
            frame[name] = column.astype(
                "str" if column.dtype == "string" else float if column.hasnans else int
            )
    return frame.rename_axis(columns=None).reset_index(drop=frame.index.dtype.kind in "iu")
