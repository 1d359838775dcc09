"""No module of the data layer imports itself by way of others, not even for its annotations."""

import ast
import graphlib
from pathlib import Path

import bayes_rt.data

ROOT = Path(bayes_rt.data.__file__).parent


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            folder = path.parents[node.level - 1]
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (folder.joinpath(*name.split(".")).with_suffix(".py") for name in names)


def test_there_is_no_import_circle():
    graph = {path: set(imported(path)) for path in ROOT.rglob("*.py")}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)
