"""Person-level predictors of ability."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr

from .. import limits
from ..columns import checked_frame, find_column, label_position, matching, read_labels, read_levels, select
from ..contrasts import Contrast, check_rank, is_factor, numeric_predictor, read_factor, term_names
from ..guards.codes import check_codes
from ..names import checked_keywords, counted, listing
from ..records import Rows, freeze, text_array
from ..value_labels import labelled
from .responses import Responses


@dataclass(frozen=True, eq=False, repr=False)
class Covariates:
    """Person-level predictors, as `person_covariates` returns them.

    Attributes
    ----------
    matrix : float64 array (persons, covariates)
        It has no intercept, and is not centred.
    names
        The names of its columns.
    coding
        For each source column, its contrast, or None if it is numeric.
    centre, sd : float64 arrays (covariates,)
        Each column's mean and SD among the persons first read. `take` and `apply` keep them.
    """

    matrix: np.ndarray
    names: tuple[str, ...]
    coding: dict[str, Contrast | None] = field(default_factory=dict)
    centre: np.ndarray = field(default_factory=lambda: np.empty(0))
    sd: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        freeze(self, matrix=np.float64)
        if self.matrix.size and not len(self.sd):
            object.__setattr__(self, "centre", self.matrix.mean(axis=0))
            object.__setattr__(self, "sd", np.where(np.ptp(self.matrix, axis=0), self.matrix.std(axis=0), 1))
        freeze(self, centre=np.float64, sd=np.float64)

    @property
    def standardised(self) -> np.ndarray:
        """`matrix` less `centre`, over `sd`: the same in any unit and origin."""
        return (self.matrix - self.centre) / self.sd

    @property
    def _is_numeric(self) -> np.ndarray:
        kinds = [c is None for c in self.coding.values() for _ in (c.suffixes if c else [""])]
        return np.array(kinds or [True] * len(self.names))

    @property
    def centred(self) -> np.ndarray:
        """`matrix` as a model takes it: numeric columns less their `centre`, and factors as coded."""
        return self.matrix - self._is_numeric * self.centre

    @property
    def unit(self) -> np.ndarray:
        """A typical step in each column: the SD of a numeric one, and 1 for a factor's."""
        return np.where(self._is_numeric, self.sd, 1.0)

    def __repr__(self) -> str:
        lines = [f"{name}: {contrast.description}" for name, contrast in self.coding.items() if contrast]
        head = f"Covariates of {counted(len(self.matrix), 'person')}: {listing(self.names, 30)}"
        return "\n  ".join([head, *lines])

    def take(self, rows: Rows) -> "Covariates":
        """Select persons by position, mask or slice."""
        return replace(self, matrix=self.matrix[rows])

    def apply(self, new: Responses, covariates: pd.DataFrame | pd.Series | None = None) -> "Covariates":
        """Code new persons the same way, from their own columns or from `covariates`."""
        frame = _person_columns(new) if covariates is None else by_person(new, covariates)
        blocks = []
        for name, contrast in (self.coding or dict.fromkeys(self.names)).items():
            if not matching(frame.columns, name):
                raise ValueError(
                    f"The model has the covariate {name!r}, so new persons need that column too."
                )
            found = find_column(frame.columns, name, "covariates")
            if contrast is None:
                blocks.append(numeric_predictor(frame[found]))
                # New persons may be too few to show the usual range themselves.
                k = sum(block.reshape(len(frame), -1).shape[1] for block in blocks[:-1])
                usual = self.centre[k : k + 1] + np.outer([-3, 3], self.sd[k : k + 1])
                check_codes(name, np.append(blocks[-1], usual))
            else:
                codes, labels = read_levels(labelled(frame, found), "predictor")
                known = [label_position(contrast.levels, label, f"level of {name}") for label in labels]
                blocks.append(np.array(contrast.weights)[known][codes])
        return replace(self, matrix=np.column_stack(blocks))

    def to_dataset(self) -> xr.Dataset:
        """Return a dataset that netCDF can hold, with `covariates` on (person, covariate)."""
        coding = {name: contrast and asdict(contrast) for name, contrast in self.coding.items()}
        attrs = {"coding": json.dumps(coding), "scale": json.dumps([self.centre.tolist(), self.sd.tolist()])}
        return xr.Dataset(
            {"covariates": (("person", "covariate"), self.matrix, attrs)},
            {"covariate": text_array(self.names)},
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "Covariates":
        """Undo `to_dataset`."""
        stored = dataset["covariates"]
        coding = {name: c and Contrast(**c) for name, c in json.loads(stored.attrs["coding"]).items()}
        scale = [*map(np.array, json.loads(stored.attrs.get("scale", "[]")))]
        # A fit that stores no scale was made without centring.
        scale = scale or [np.zeros(stored.shape[1]), np.ones(stored.shape[1])]
        return cls(stored.to_numpy(), tuple(map(str, stored["covariate"].to_numpy())), coding, *scale)


@checked_keywords
def person_covariates(
    data: Responses,
    covariates: pd.DataFrame | pd.Series | Covariates | str | Sequence[str],
    *,
    contrasts: Mapping[str, object] | None = None,
) -> Covariates:
    """Check and code person-level predictors.

    Parameters
    ----------
    data
        The persons.
    covariates
        Names among the other columns of the frame that `data` came from, or a table with a row per person.
        A table is matched by the column of ids if it has it, by its index if that holds the persons'
        labels, and otherwise by position.
    contrasts
        For a text predictor, its baseline level, ``"sum"``, or a number for each level. By default
        the first level is the baseline. A numeric column named here is read as labels.

    Examples
    --------
    >>> frame = pd.DataFrame({"Q1": [0, 1, 1], "school": ["a", "b", "b"]})
    >>> person_covariates(Responses.from_wide(frame, scores="Q*"), "school", contrasts={"school": "b"})
    Covariates of 3 persons: 'school[a]'
      school: treatment contrasts: 'a' against the baseline 'b'
    """
    if isinstance(covariates, Covariates):
        if len(covariates.matrix) != len(data.persons):
            raise ValueError(
                f"The covariates have {len(covariates.matrix)} rows for {len(data.persons)} persons."
            )
        return covariates
    if isinstance(covariates, pd.DataFrame | pd.Series):
        frame = by_person(data, covariates)
    elif isinstance(covariates, np.ndarray) and covariates.dtype.kind in "biuf":
        raise TypeError("covariates= needs names: give a DataFrame, a Series, or names of columns.")
    else:
        available = _person_columns(data)
        frame = available[select(available.columns, covariates, "covariates", "person-level column")]
    if frame.columns.empty:
        raise ValueError("covariates= has no columns.")
    frame = frame.assign(**{name: labelled(frame, name) for name in frame.columns})
    choices = {find_column(frame.columns, name, "contrasts"): c for name, c in (contrasts or {}).items()}
    coding = {
        name: read_factor(column, choices.get(name))[1] if name in choices or is_factor(column) else None
        for name, column in frame.items()
    }
    names = term_names([name + end for name, c in coding.items() for end in (c.suffixes if c else [""])])
    limits.check_size("cells in the covariates", len(frame) * len(names), limits.MAX_CELLS)
    coded = Covariates(np.empty((0, 0)), names, coding).apply(replace(data, person_columns=frame))
    # The scale has its own origin and each group its own mean, so a covariate must add to those.
    groups: list[int] = [] if data.groups is None else np.unique(data.groups)[1:].tolist()
    given = [np.ones(len(frame)), *((data.groups == g) - np.mean(data.groups == g) for g in groups)]
    given_names = ["a constant", *(f"group {data.group_labels[g]}" for g in groups)]
    check_rank(np.column_stack([*given, coded.standardised]), [*given_names, *names])
    return coded


def _person_columns(data: Responses) -> pd.DataFrame:
    if data.person_columns is None:
        return pd.DataFrame(index=data.persons)
    return data.person_columns.set_axis(data.persons)


def by_person(data: Responses, table: pd.DataFrame | pd.Series, argument: str = "covariates") -> pd.DataFrame:
    """Put a table's rows in the order of the persons. Errors cite `argument`."""
    if isinstance(table, pd.Series):
        table = table.to_frame("covariate" if table.name is None else table.name)
    frame = checked_frame(table)
    id_name = data.coding.person or data.persons.name
    if id_name and matching(frame.columns, id_name):
        frame = frame.set_index(find_column(frame.columns, id_name, "person"))
    index = frame.index
    is_named = id_name is not None and bool(matching([str(index.name)], id_name))
    codes, labels = read_labels(pd.Series(index.to_flat_index(), name=index.name or "index"), "person id")
    keys, wanted = labels[codes].astype("str"), data.persons.astype("str")
    found = wanted.isin(keys)
    same_rows = data.person_columns is not None and index.equals(data.person_columns.index)
    is_default = index.name is None and index.equals(pd.RangeIndex(len(index)))
    # Row numbers can coincide with numeric ids without meaning them.
    is_row_numbers = index.name is None and index.dtype.kind in "iu" and (is_default or same_rows)
    if keys.equals(wanted):
        return frame.set_axis(data.persons)
    if found.all() and keys.is_unique and not (is_row_numbers and id_name):
        return frame.iloc[keys.get_indexer(wanted)].set_axis(data.persons)
    unrelated = not found.any() and not is_named and (id_name is None or index.dtype.kind in "iu")
    if len(frame) == len(wanted) and not found.all() and (is_row_numbers or unrelated):
        return frame.set_axis(data.persons)
    if not found.all():
        reason = f"its index lacks {counted(int((~found).sum()), 'person')} ({listing(wanted[~found], 5)})"
    elif keys.is_unique:
        reason = "its index could be row numbers or ids, which give different orders"
    else:
        reason = f"its index repeats {listing(keys[keys.duplicated()].unique(), 5)}"
    raise ValueError(
        f"Cannot match the {len(frame):,} rows of {argument}= to the {len(wanted):,} persons: {reason}. "
        "Give it a row for each person and include the column of ids, or name columns of the frame that "
        "the scores came from."
    )
