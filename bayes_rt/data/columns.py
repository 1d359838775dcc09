"""Find a frame's columns by name or pattern, and read the labels and numbers in them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .names import counted, listing, unknown_name

type Code = int | float | str
type Codes = Code | Iterable[Code]
type Columns = str | Sequence[Any]

_SPREADSHEET_ERRORS = ("#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!")
# What databases, JavaScript and Python write for nothing. "None" and "NA" are too often real labels.
_NO_LABEL = ("null", "undefined", "nan", "<na>", "#n/a", "#null!")


def as_list(value: object) -> list[Any]:
    """Let one value stand for a list of one, and None for an empty list."""
    if isinstance(value, Mapping):
        raise TypeError(f"Expected a value or a list of values, not the mapping {value!r}.")
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def clean_text(text: str) -> str:
    """Remove stray spaces, and spell accents one way."""
    return unicodedata.normalize("NFC", text).strip()


def _folded(name: object) -> str:
    return clean_text(str(name)).casefold()


def checked_frame(frame: object) -> pd.DataFrame:
    """Check that `frame` is a table with rows, and give it text column names without stray spaces."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            f"Expected a pandas DataFrame, not {type(frame).__name__}. read_table(path) reads a file."
        )
    if len(frame) == 0:
        raise ValueError("The frame has no rows.")
    names = pd.Index([clean_text(str(name)) for name in frame.columns])
    if names.has_duplicates:
        raise ValueError(f"Several columns are named {listing(names[names.duplicated()].unique())}.")
    return frame.set_axis(names, axis="columns")


def matching(columns: Iterable[str], name: object) -> list[str]:
    """The column called `name`, or else those that differ from it only in letter case."""
    names = list(columns)
    return [str(name)] if str(name) in names else [c for c in names if _folded(c) == _folded(name)]


def find_column(columns: Iterable[str], name: object, argument: str, kind: str = "column") -> str:
    """Find one column, in any letter case, or stop with the nearest name."""
    found = matching(columns, name)
    if len(found) > 1:
        raise ValueError(f"{name!r} in {argument}= could be any of {listing(found)}; spell it exactly.")
    if not found:
        raise ValueError(f"{argument}=: {unknown_name(kind, str(name), columns)}")
    return found[0]


def find_columns(
    columns: Iterable[str],
    names: Iterable[object],
    argument: str,
    kind: str = "column",
    *,
    optional: bool = False,
) -> list[Any]:
    """`find_column` for many names, in linear time. With `optional`, an absent name gives None."""
    known, alike = list(columns), defaultdict(list)
    for column in known:
        alike[_folded(column)].append(column)
    return [
        find_column(alike[_folded(name)] or known, name, argument, kind)
        if not optional or (name is not None and alike[_folded(name)])
        else None
        for name in names
    ]


def shape_of(name: str) -> str:
    """What is left of a name without its case and its numbers, so that Q2 and q10 are alike."""
    return re.sub(r"\d+", "#", name.casefold())


def is_pattern(columns: Iterable[str], selection: object) -> bool:
    """Whether `selection` is a glob, and not a list or the name of one column."""
    return isinstance(selection, str) and bool(re.search(r"[*?]", selection)) and selection not in columns


def glob(columns: Iterable[str], pattern: str) -> dict[str, str]:
    """Map each column that the pattern matches to what its wildcards matched."""
    regex = re.escape(clean_text(pattern)).replace(r"\*", "(.*)").replace(r"\?", "(.)")
    loose = {c: "".join(m.groups()) for c in columns if (m := re.fullmatch(regex, c, re.I | re.S))}
    # "Y*" takes y2 beside Y1, but not year.
    exact = {shape_of(key) for column, key in loose.items() if re.fullmatch(regex, column, re.S)}
    return {column: key for column, key in loose.items() if not exact or shape_of(key) in exact}


def select(columns: Iterable[str], selection: Columns, argument: str, kind: str = "column") -> list[str]:
    """The columns that a glob, a name, or a list of names and globs stands for."""
    names = list(columns)
    if is_pattern(names, selection):
        found = list(glob(names, str(selection)))
        if not found:
            raise ValueError(f"{argument}= matches nothing. {unknown_name(kind, str(selection), names)}")
        return found
    wanted = [
        name
        for part in as_list(selection)
        for name in (select(names, part, argument, kind) if is_pattern(names, part) else [part])
    ]
    found = find_columns(names, wanted, argument, kind)
    if len(set(found)) < len(found):
        raise ValueError(f"{argument}= names {listing({c for c in found if found.count(c) > 1})} twice.")
    return found


def pair_columns(columns: list[str], scores: Columns, times: Columns | None) -> tuple[list[str], list[str]]:
    """Return the score columns and, in the same order, their time columns."""
    left = select(columns, scores, "scores")
    if not left:
        raise ValueError("scores= names no column.")
    if times is None:
        return left, []
    right = select(columns, times, "times")
    left_glob = is_pattern(columns, scores)
    right_glob = is_pattern(columns, times)
    parts = as_list(scores), as_list(times)
    if not (left_glob or right_glob) and any(is_pattern(columns, part) for part in parts[0] + parts[1]):
        if len(parts[0]) != len(parts[1]):
            raise ValueError("With globs in a list, scores= and times= need as many entries as each other.")
        pairs = [pair_columns(columns, *pair) for pair in zip(*parts, strict=True)]
        return [c for pair in pairs for c in pair[0]], [c for pair in pairs for c in pair[1]]
    # Of "Q*" and "Q*_rt", the wider pattern yields to the narrower.
    if left_glob and set(right) < set(left):
        left = [c for c in left if c not in right]
    elif right_glob and set(left) < set(right):
        right = [c for c in right if c not in left]
    if both := [c for c in left if c in right]:
        raise ValueError(f"Both scores= and times= take {listing(both)}.")
    if not (left_glob or right_glob) or len(left) == len(right) == 1:
        if len(left) != len(right):
            raise ValueError(f"scores= lists {counted(len(left), 'column')}, but times= lists {len(right)}.")
        return left, right
    left_keys = _keys(left, str(scores)) if left_glob else _keys_like(left, _keys(right, str(times)))
    right_keys = _keys(right, str(times)) if right_glob else _keys_like(right, left_keys)
    alone = [
        c for key, c in (left_keys | right_keys).items() if key not in left_keys or key not in right_keys
    ]
    if alone or not len(left) == len(right) == len(left_keys):
        raise ValueError(
            f"The {len(left)} score and {len(right)} time columns do not pair by what * matched: "
            f"no single partner for {listing(alone or left)}. Give scores= and times= as two lists, "
            "which pair by position."
        )
    return left, [right_keys[key] for key in left_keys]


def _keys(columns: list[str], pattern: str) -> dict[str, str]:
    matched = glob(columns, pattern).items()
    return {re.sub(r"(?<!\d)0+(?=\d)", "", key.casefold()): column for column, key in matched}


def _keys_like(columns: list[str], others: dict[str, str]) -> dict[str, str]:
    """Key a list of columns by the pattern that pairs most of them with the other side's glob."""
    first = columns[0]
    patterns = [f"{first[:i]}*{first[j:]}" for j in range(len(first) + 1) for i in range(j)]
    keyed = [_keys(columns, pattern) for pattern in patterns]
    return max(keyed, key=lambda keys: (len(keys.keys() & others.keys()), len(keys)), default={})


def as_code(value: object) -> Code | None:
    """Put a cell or a declared code in one form: a number if it is one, else text; None if blank."""
    if pd.isna(value) or (text := clean_text(str(value))) == "":
        return None
    if text.casefold() in ("true", "false"):
        return int(text.casefold() == "true")
    try:
        # PsychoPy writes a time as a list of one.
        number = float(text[1:-1] if text[0] + text[-1] == "[]" else text)
    except ValueError:
        return text
    return None if np.isnan(number) else int(number) if number.is_integer() else number


def code_key(code: Code) -> Code:
    """Codes that differ only in letter case are one code."""
    return unicodedata.normalize("NFKC", code).casefold() if isinstance(code, str) else code


def as_codes(values: object) -> tuple[Code, ...]:
    """The declared codes of an argument such as missing_scores=."""
    return tuple(code for value in as_list(values) if (code := as_code(value)) is not None)


def read_numbers(column: pd.Series, advice: str, missing: Sequence[Code] = ()) -> np.ndarray:
    """Return a column as floats, with NaN for blanks and `missing` codes. Other text stops."""
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(np.float64, na_value=np.nan, copy=True)
        # A code such as 999.9 is another number once it has been stored in single precision.
        stored = np.float32 if str(column.dtype).lower() == "float32" else np.float64
        numbers[np.isin(numbers, np.array([c for c in missing if not isinstance(c, str)], stored))] = np.nan
        return numbers
    positions, distinct = pd.factorize(column)
    skipped = {code_key(code) for code in missing}
    codes = [None if (c := as_code(value)) is None or code_key(c) in skipped else c for value in distinct]
    if words := [k for k, code in enumerate(codes) if isinstance(code, str)]:
        rows = column.index[np.isin(positions, words)]
        raise ValueError(
            f"Column {column.name!r} should hold numbers, but has text in {counted(len(rows), 'row')}: "
            f"{listing([codes[k] for k in words], 5)} (first in row {rows[0]}). {advice}"
        )
    return np.array([*codes, None], np.float64)[positions]


def _is_whole(labels: pd.Series | pd.Index) -> bool:
    """Whether labels are whole numbers, which SPSS, or a blank cell among them, turns into floats."""
    known = labels.dropna()
    return labels.dtype.kind in "iuf" and bool(np.all((known == known.round()) & (abs(known) < 2**63)))


def label_text(labels: pd.Series) -> pd.Series:
    """Labels as text, with 7.0 as "7"."""
    return (labels.astype("Int64") if _is_whole(labels) else labels).astype("str")


def read_labels(column: pd.Series, role: str, *, sort: bool = False) -> tuple[np.ndarray, pd.Index]:
    """Return a code per row and the distinct labels, which are whole numbers or text.

    Labels come in the order of a Categorical, or else sorted (Q2 before Q10) or as they first appear.
    """
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    codes, distinct = pd.factorize(column, sort=is_categorical or (sort and column.dtype.kind in "biuf"))
    labels = pd.Index(np.asarray(distinct)).infer_objects()
    if _is_whole(labels):
        labels = labels.astype(np.int64)
    if labels.dtype.kind not in "iu":
        texts = pd.Index([clean_text(str(label)) or None for label in labels.tolist()], dtype="str")
        merged, labels = pd.factorize(texts)
        codes = np.append(merged, -1)[codes]
        if (failed := labels.isin(_SPREADSHEET_ERRORS)).any():
            rows = column.index[np.isin(codes, np.flatnonzero(failed))]
            raise ValueError(
                f"The {role} {column.name!r} has the spreadsheet error {listing(labels[failed])} in "
                f"{counted(len(rows), 'row')} ({listing(rows, 5)}). Mend it, or leave those rows out."
            )
        if not is_categorical and (empty := labels.str.lower().isin(_NO_LABEL)).any():
            rows = column.index[np.isin(codes, np.flatnonzero(empty))]
            raise ValueError(
                f"The {role} {column.name!r} is missing ({listing(labels[empty])}) in "
                f"{counted(len(rows), 'row')} ({listing(rows, 5)}). Fill it in, or leave those rows out. If "
                "that is a real label, make the column a Categorical, as factors= in read_table does."
            )
    if (codes < 0).any():
        rows = column.index[codes < 0]
        raise ValueError(
            f"The {role} {column.name!r} is missing in {counted(len(rows), 'row')} ({listing(rows, 5)}). "
            "Fill it in, or leave those rows out, as keep= and drop= in read_table do."
        )
    if sort and not is_categorical and column.dtype.kind not in "biuf" and labels.dtype.kind not in "iu":
        order = sorted(range(len(labels)), key=[natural_key(label) for label in labels].__getitem__)
        codes, labels = np.argsort(order)[codes], labels[order]
    elif sort and not is_categorical and labels.dtype.kind in "iu":
        codes = np.argsort(labels.argsort())[codes]
        labels = labels.sort_values()
    return codes.astype(np.int64), labels


def natural_key(label: str) -> list[int | str]:
    """Sort Q2 before Q10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", label.casefold()))]


def spelling_key(label: Code) -> Code:
    """Labels that differ only in letter case, width or a last full stop look like one."""
    return key.rstrip(".") if isinstance(key := code_key(label), str) else key


def read_levels(column: pd.Series, role: str, *, sort: bool = True) -> tuple[np.ndarray, pd.Index]:
    """`read_labels` for labels that repeat, where two spellings of one label would split it in two."""
    codes, labels = read_labels(column, role, sort=sort)
    if labels.dtype.kind not in "iu" and not isinstance(column.dtype, pd.CategoricalDtype):
        keys = labels.map(spelling_key)
        if keys.has_duplicates:
            twins = np.flatnonzero(keys == keys[keys.duplicated()][0])
            shown = " and ".join(f"{labels[k]!r} ({counted(int((codes == k).sum()), 'row')})" for k in twins)
            raise ValueError(
                f"The {role} {column.name!r} has {shown}, which look like one label. Spell it one way, "
                "or if they do differ make the column a Categorical, as factors= in read_table does."
            )
    return codes, labels


def label_position(labels: Sequence[str], label: object, kind: str) -> int:
    """Find a label that the user gave, where 36, 36.0 and "36" are the same."""
    for text in (clean_text(str(label)), str(as_code(label))):
        if text in labels:
            return labels.index(text)
    raise unknown_name(kind, str(label), labels)
