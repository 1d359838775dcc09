import errno
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.cli.arguments import main
from bayes_rt.data.tests.item_tables import read_item_table

LABELS = ["=1+1", "阅读", "<b>", "Q10"]
FIT = f"""
[data]
file = "scores.csv"
scores = {json.dumps(LABELS)}
[model]
name = "pcm"
[sample]
random_seed = 1
"""
QUIET = ("--out", "out", "--cores", 1, "--no-progress")


def write_scores(folder):
    rng = np.random.default_rng(1)
    right = rng.normal(0, 1.5, (150, 1)) + rng.logistic(size=(150, 4)) > [-1, -0.3, 0.3, 1]
    pd.DataFrame(right.astype(int), columns=LABELS).to_csv(folder / "scores.csv", index=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def record(folder="out"):
    return json.loads(Path(folder, "run.json").read_text())


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The folder of one whole run."""
    folder = tmp_path_factory.mktemp("fit")
    write_scores(folder)
    (folder / "spec.toml").write_text(FIT)
    assert main(["fit", str(folder / "spec.toml"), "--out", str(folder / "out"), "--seed", "7"]) == 0
    return folder / "out"


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(
        "bayes_rt.report.writing.write_report", lambda source, path, **options: path.write_text("report")
    )


@pytest.fixture
def quick(fitted, tmp_path, monkeypatch, no_report):
    """Stand-ins for the slow steps, where a test is about the folder."""
    write_scores(tmp_path)
    monkeypatch.setattr(
        "bayes_rt.workflow.sampling.fits.sample", lambda model, **options: brt.load(fitted / "fit.nc")
    )
    monkeypatch.setattr(
        "bayes_rt.report.tables.result_tables", lambda fit, checks: {"items": pd.DataFrame({"a": [1]})}
    )
    monkeypatch.setattr("bayes_rt.cli.commands.fit.later", lambda *job: dict)


def test_a_fit_writes_the_fit_its_tables_and_a_report(fitted):
    fit, written = brt.load(fitted / "fit.nc"), record(fitted)
    assert brt.verdict(fit).converged and fit.attrs["random_seed"] == "7"
    assert written["finished"] and {*written["files"], "run.json"} == set(contents(fitted))
    items = read_item_table(fitted / "items.csv")
    assert list(items.items) == LABELS
    np.testing.assert_allclose(items.difficulty, fit["posterior"]["difficulty"].mean(("chain", "draw")))
    assert len(brt.read_table(fitted / "persons.csv")) == 150
    assert "&lt;b&gt;" in (fitted / "report.html").read_text(encoding="utf-8")


def test_an_unconverged_fit_is_written_and_said(run, tmp_path, no_report):
    write_scores(tmp_path)
    result = run("fit", FIT + "draws = 10\nmax_draws = 10\n", *QUIET)
    assert result.status == 3 and "NOT converged" in result.out
    assert result.err == "bayes-rt: The fit did not converge. See the report.\n"
    assert record()["finished"] and not brt.verdict(brt.load("out/fit.nc")).converged


def test_an_existing_output_is_refused_before_any_work(run, quick, monkeypatch):
    assert run("fit", FIT).status == 0
    before = contents("out/spec-fit")
    monkeypatch.setattr("bayes_rt.cli.building.read_table", raising(AssertionError))
    result = run("fit", FIT)
    assert result.status == 2 and "--overwrite" in result.err and contents("out/spec-fit") == before
    assert "Cannot write" in run("fit", FIT, "--out", "scores.csv/out", "--overwrite").err
    assert "holds the input scores.csv" in run("fit", FIT, "--out", ".", "--overwrite").err


def test_overwriting_removes_the_earlier_results_and_nothing_else(run, quick, monkeypatch):
    run("fit", FIT, *QUIET)
    Path("out/notes.txt").write_text("mine")
    Path("out/.fit.0123abcd.partial.nc").write_text("left by a killed run")
    Path("out/run.json").write_text(json.dumps({"files": [*record()["files"], "../scores.csv"]}))
    monkeypatch.setattr(
        "bayes_rt.report.tables.result_tables", lambda fit, checks: {"other": pd.DataFrame({"a": [1]})}
    )
    assert run("fit", FIT, *QUIET, "--overwrite").status == 0
    assert set(contents("out")) == {"fit.nc", "other.csv", "report.html", "run.json", "notes.txt"}
    assert Path("scores.csv").exists()


def half_written(source, path, **options):
    path.write_text("half")
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("step", "fault", "status"),
    [("sampling.fits.sample", raising(KeyboardInterrupt), 130), ("storage.save", half_written, 1)],
)
def test_a_run_that_ends_without_a_fit_leaves_the_earlier_results(
    run, quick, monkeypatch, step, fault, status
):
    run("fit", FIT, *QUIET)
    before = contents("out")
    monkeypatch.setattr(f"bayes_rt.workflow.{step}", fault)
    assert run("fit", FIT, *QUIET, "--overwrite").status == status and contents("out") == before


@pytest.mark.parametrize(
    ("fault", "status"),
    [(half_written, 1), (raising(ValueError("no plot")), 1), (raising(KeyboardInterrupt), 130)],
)
def test_a_failing_report_keeps_the_fit_and_leaves_no_earlier_report(run, quick, monkeypatch, fault, status):
    run("fit", FIT, *QUIET)
    monkeypatch.setattr("bayes_rt.report.writing.write_report", fault)
    result = run("fit", FIT, *QUIET, "--overwrite")
    assert result.status == status and "fit.nc, items.csv" in result.err
    assert set(contents("out")) == {"fit.nc", "items.csv", "run.json"} and not record()["finished"]
    assert brt.verdict(brt.load("out/fit.nc")).converged
    assert run("fit", FIT, *QUIET).status == 2
