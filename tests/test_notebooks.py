"""The notebooks run with small settings, and their stored outputs are fit for a repository page."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

import bayes_rt as brt

FOLDER = Path(__file__).parents[1] / "notebooks"
RUNNER = runpy.run_path(str(FOLDER / "run.py"))
# Each replaces the values in the notebook's cell that is tagged "parameters".
SMALL = {
    "1_hm_against_bihm": {"PERSONS": 200, "ITEMS": 6, "SIMULATIONS": 200},
    "2_partial_credit": {},
    "3_guessing_mixture": {"SUBJECTS": 6, "TRIALS": 120, "SIMULATIONS": 200},
    "4_bayes_factor_sensitivity": {"WIDTHS": [0.05, 0.1], "EXPERIMENTS": 2},
    "5_sample_size_plan": {"SIZES": [20, 40], "SIMULATIONS": 2},
    "6_equating": {"PERSONS": 300},
    "7_extending_a_model": {"PERSONS": 60, "SIMULATIONS": 3},
    "8_results_section": {"PARTICIPANTS": 12, "ITEMS": 16},
}
each_notebook = pytest.mark.parametrize("name", [path.stem for path in RUNNER["NOTEBOOKS"]])


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def code_cells(name):
    return [cell for cell in read(name).cells if cell.cell_type == "code"]


def outputs(cells):
    return [output for cell in cells for output in cell.outputs]


def pictures(cells):
    return [output.data["image/png"] for output in outputs(cells) if "image/png" in output.get("data", {})]


def made_small(name):
    cells = code_cells(name)
    for key, value in SMALL[name].items():
        (cell,) = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
        assert re.search(rf"\b{key}\b", cell.source)
        cell.source += f"\n{key} = {value!r}"
    return [new_code_cell(cell.source) for cell in cells]


@pytest.fixture(scope="module")
def executed(request):
    """The selected notebooks' cells, run in one kernel to compile once, but sharing no variable."""
    tests = [item for item in request.session.items if item.path == request.path]
    names = [item.callspec.params["name"] for item in tests if "executed" in item.fixturenames]
    cells = {name: [new_code_cell("%reset -f"), *made_small(name)] for name in names}
    notebook = new_notebook()
    notebook.cells = [cell for part in cells.values() for cell in part]
    RUNNER["execute"](notebook)
    return cells


@each_notebook
def test_runs_cleanly_and_shows_its_plots(name, executed):
    assert not RUNNER["problems"](executed[name])
    assert len(pictures(executed[name])) == len(pictures(code_cells(name))) > 0


@each_notebook
def test_stored_outputs_are_those_of_one_clean_run(name):
    cells = code_cells(name)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not RUNNER["problems"](cells)
    assert max(map(len, pictures(cells))) < 500_000
    for output in outputs(cells):
        shown = output.get("data") or {"text/plain": output.text}
        assert set(shown) <= {"text/plain", "text/html", "image/png"}
        assert not re.search(r"\r|site-packages|/home/|/tmp/| at 0x", shown["text/plain"])


@each_notebook
def test_uses_public_names_and_links_to_files_that_exist(name):
    text = "\n".join(cell.source for cell in read(name).cells)
    assert set(re.findall(r"\bbrt\.(\w+)", text)) <= set(brt.__all__)
    assert not re.search(r"\bbayes_rt\.\w", text)
    assert all((FOLDER / target).exists() for target in re.findall(r"\]\((\.\./[^)#]+)", text))


def test_progress_bars_are_removed_and_printed_text_is_kept():
    pieces = ["before\n\rSampling:  0%", "\rSampling: 50%", "\r             \r", "Converged.\n"]
    streams = [new_output("stream", text=piece) for piece in pieces]
    assert [output.text for output in RUNNER["without_progress_bars"](streams)] == ["before\nConverged.\n"]
    assert RUNNER["without_progress_bars"]([new_output("stream", text="\rSampling\r        \r")]) == []


def test_errors_and_warnings_count_as_problems():
    cell = new_code_cell()
    cell.outputs = [
        new_output("stream", text="Converged."),
        new_output("stream", name="stderr", text="UserWarning"),
        new_output("error", ename="KeyError", evalue="x", traceback=["KeyError: x"]),
    ]
    assert RUNNER["problems"]([cell]) == ["UserWarning", "KeyError: x"]
