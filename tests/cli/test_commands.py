import errno
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.cli.arguments import main
from bayes_rt.data.tests.item_tables import read_item_table
from bayes_rt.workflow.studies import replication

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
STUDY = """
[design]
name = "between_subjects"
subjects = 40
conditions.x = [-0.5, 0.5]
[model]
name = "mixed_model"
formula = "y ~ x"
family = "normal"
[priors]
Intercept = { distribution = "Normal", mu = 0, sigma = 1 }
x = { distribution = "Normal", mu = 0, sigma = 1 }
sigma = { distribution = "LogNormal", mu = 0, sigma = 0.2 }
"""
CALIBRATE = STUDY + "[calibrate]\nn_simulations = 12\nrandom_seed = 1\n"
PLAN = STUDY + "[plan]\nsizes = [6, 200]\nn_simulations = 6\nsampling_priors.x = 1\n"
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
        "bayes_rt.report.tables.result_tables", lambda fit: {"items": pd.DataFrame({"a": [1]})}
    )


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
        "bayes_rt.report.tables.result_tables", lambda fit: {"other": pd.DataFrame({"a": [1]})}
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


def test_an_interrupted_calibration_resumes_to_the_same_result(run, monkeypatch):
    assert run("calibrate", CALIBRATE, *QUIET, "--out", "whole").status == 0
    assert {"calibration.csv", "calibration.png", "ranks.csv", "report.html"} <= set(contents("whole"))
    calls, replicate = [], replication._replicate_one

    def interrupted_once(*arguments):
        calls.append(arguments)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return replicate(*arguments)

    monkeypatch.setattr(replication, "_replicate_one", interrupted_once)
    result = run("calibrate", CALIBRATE, *QUIET)
    assert result.status == 130 and "resumes" in result.err and not contents("out")
    result = run("calibrate", CALIBRATE, "--out", "out", "--cores", 1)
    assert result.status == 0 and "5/12" in result.err and len(calls) == 13
    assert contents("out")["ranks.csv"] == contents("whole")["ranks.csv"]
    assert run("calibrate", CALIBRATE, *QUIET).status == 2


def test_a_failed_calibration_is_written_and_said(run, monkeypatch, no_report):
    replicate = replication._replicate_one
    monkeypatch.setattr(
        replication, "_replicate_one", lambda *own: replicate(*own) | {"status": "unconverged"}
    )
    result = run("calibrate", CALIBRATE, *QUIET)
    assert result.status == 4 and "FAILED" in result.out and "FAILED" in record()["verdict"]


def test_a_null_calibrates_the_bayes_factor(run):
    result = run("calibrate", CALIBRATE + "null.x = 0", *QUIET)
    assert (result.status, result.err) == (0, "") and len(brt.read_table("out/factors.csv")) == 12


def test_a_plan_writes_every_factor_and_is_the_same_on_a_cluster(run):
    result = run("plan", PLAN + "null.x = 0", *QUIET, "--seed", 3)
    assert (result.status, result.err) == (0, "")
    table = brt.read_table("out/plan.csv")
    factors = brt.read_table("out/simulations.csv")
    assert len(factors) == 24 and {"plan.png", "report.html"} <= set(contents("out"))
    assert table.query("truth == 'H1'").set_index("size")["p_for_h1"][200] == 1
    methods = Path("out/methods.txt").read_text(encoding="utf-8")
    assert "x = 1" in methods and "x ~ Normal(mu=0, sigma=1)" in methods and methods in result.out

    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp", **options) as cluster:
        address = cluster.scheduler_address
        result = run("plan", PLAN + "null.x = 0", "--seed", 3, "--scheduler", address)
        assert result.status == 0 and cluster.scheduler.n_tasks >= 24
    assert contents("out/spec-plan")["simulations.csv"] == contents("out")["simulations.csv"]


def test_a_saved_pilot_fit_plans_for_precision(run, no_report):
    pilot = STUDY + "[simulate]\nrandom_seed = 1\nparameters.sigma = 1\n[sample]\nrandom_seed = 1"
    assert run("fit", pilot, "--out", "pilot").status == 0
    assert len(brt.read_table("pilot/simulated_data.csv")) == 40
    sizes = "sizes = [{ subjects = 20, items = 1 }, { subjects = 100, items = 4 }]"
    plan = f"{STUDY}[plan]\n{sizes}\nparameter = 'x'\nwidth = 0.6\nn_simulations = 4\npilot = 'pilot/fit.nc'"
    assert run("plan", plan, *QUIET, "--seed", 1).status == 0
    table = brt.read_table("out/plan.csv")
    assert table["size"].tolist() == ["20 subjects x 1 items", "100 subjects x 4 items"]
    assert table["p_precise"].tolist() == [0, 1]
    assert "holds the input fit.nc" in run("plan", plan, "--out", "pilot", "--overwrite").err
