"""Imports run one way, and the package loads nothing until it is used."""

import ast
import subprocess
import sys
from pathlib import Path

import bayes_rt

LAYERS = [
    "data",
    "backend",
    "priors",
    "parts",
    "engines",
    "models",
    "measurement",
    "workflow",
    "report",
    "cli",
    "__main__",
]
ROOT = Path(bayes_rt.__file__).parent


def imported_layers(path):
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = [*package[: len(package) - node.level + 1], *(node.module or "").split(".")]
            yield from [base[0]] if base[0] else [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom | ast.Import):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            )
            assert not [name for name in names if name.startswith("bayes_rt")], (
                f"{path} must import relatively"
            )


def test_no_layer_imports_a_later_one():
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        own = LAYERS.index(path.relative_to(ROOT).parts[0].removesuffix(".py"))
        later = [name for name in imported_layers(path) if name != "__version__" and LAYERS.index(name) > own]
        assert not later, f"{path} imports {later}"


def test_importing_the_package_loads_no_heavy_library():
    code = (
        "import sys, bayes_rt; print([name for name in ('pymc', 'numba', 'pandas', 'matplotlib') if name in "
        "sys.modules])"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


def test_every_public_name_is_there_and_documented():
    assert all(getattr(bayes_rt, name).__doc__ for name in bayes_rt.__all__)
