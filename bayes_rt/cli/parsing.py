"""The text of a spec, and the paths in it, as editors on any system save them."""

import re
import tomllib
from pathlib import Path
from typing import Any

from ..data import limits
from ..data.files.tables import decode

_MAX_BYTES = 10_000_000
_BACKSLASH = "In double quotes a backslash starts an escape. Write a path with /, or put it in single quotes."
_HINTS = {
    r'"[^"]*\\': _BACKSLASH,
    "[\u2018\u2019\u201c\u201d\u201e]": "It has curly quotes; use straight ones.",
    "[\xa0\u200b\u3000]": "It has a special space character; retype its spaces.",
    "[\uff01-\uff5e]": "It has full-width punctuation; use the plain characters.",
    r"=\s*(True|False|TRUE|FALSE|Inf|math\.inf|math\.nan|NaN)\b": "TOML writes true, false, inf and nan.",
    r"=\s*-?\d+,\d": "Write decimals with a point, and lists in [ ].",
    r"=\s*-?\.\d": "Write a zero before the decimal point.",
    r"=\s*(?!true|false|inf|nan)[^\W\d][^\"'=]*$": "Text needs quotes.",
}


def parse(path: Path) -> dict[str, Any]:
    """Read TOML. A syntax error shows its line and, if it is a common one, its cause."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no spec file {path}.")
    limits.check_size("bytes for a spec", path.stat().st_size, _MAX_BYTES)
    try:
        lines = re.split(r"\r\n?|\n", decode(path, None, []))
    except ValueError:
        raise ValueError("This is not a text file. Save the spec as plain text, in UTF-8.") from None
    try:
        return tomllib.loads("\n".join(lines) + "\n")
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1] if place else ""
        hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, line)), "")
        parts = f"This is not valid TOML: {error}.", line and f"    {line[:200]}", hint
        raise ValueError("\n".join(filter(None, parts))) from None


def input_path(spec: Path, stated: str, where: str) -> Path:
    """The file that a spec names, relative to the spec's own folder."""
    if re.search(r"[\b\t\n\f\r]", stated):
        raise ValueError(f"{where} was read as {stated!r}. {_BACKSLASH}")
    path = spec.parent / Path(stated.replace("\\", "/")).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{where}: there is no file {path}. Paths start from the spec's folder.")
    return path
