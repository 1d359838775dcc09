"""The commands that simulate: `calibrate` and `plan`."""

import json
from pathlib import Path

import pytest

import bayes_rt as brt
from bayes_rt.workflow.studies import replication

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


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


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


def test_a_failed_calibration_is_written_and_said(run, monkeypatch):
    replicate = replication._replicate_one
    monkeypatch.setattr(
        replication, "_replicate_one", lambda *own: replicate(*own) | {"status": "unconverged"}
    )
    result = run("calibrate", CALIBRATE, *QUIET)
    assert (
        result.status == 4
        and "FAILED" in result.out
        and "FAILED" in json.loads(contents("out")["run.json"])["verdict"]
    )


def test_a_null_calibrates_the_bayes_factor(run):
    result = run("calibrate", CALIBRATE + "null.x = 0", *QUIET)
    assert "inconclusive" in result.out
    assert (result.status, result.err) == (0, "") and len(brt.read_table("out/factors.csv")) == 12


def test_a_plan_writes_every_factor_and_is_the_same_on_a_cluster(run):
    result = run("plan", PLAN + "null.x = 0", *QUIET, "--seed", 3)
    assert (result.status, result.err) == (0, "")
    table = brt.read_table("out/plan.csv")
    factors = brt.read_table("out/simulations.csv")
    assert len(factors) == 24 and {"plan.png", "report.html"} <= set(contents("out"))
    assert table.query("truth == 'H1'").set_index("size")["p_for_h1"][200] == 1
    methods = Path("out/methods.txt").read_text(encoding="utf-8")
    assert "1 for the effect of x" in methods and methods in result.out
    assert "x ~ Normal(mu=0, sigma=1)" in Path("out/reproduction.txt").read_text(encoding="utf-8")
    assert brt.load("out/plan.nc").recommended_size == 200

    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp", **options) as cluster:
        address = cluster.scheduler_address
        result = run("plan", PLAN + "null.x = 0", "--seed", 3, "--scheduler", address)
        assert result.status == 0 and cluster.scheduler.n_tasks >= 4
    assert contents("out/spec-plan")["simulations.csv"] == contents("out")["simulations.csv"]


def test_a_saved_pilot_fit_plans_for_precision(run):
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


@pytest.mark.parametrize(
    ("keys", "table"),
    [
        ("null.x = 0\nlooks = [10, 200]", "by_look"),
        ("null.x = 0\nbetween = [10, 200, 2]", "curve"),
        ("null.x = 0\nsizes = [200]\nother_truths.x = [0.5]", "sensitivity"),
    ],
)
def test_a_spec_asks_for_each_kind_of_plan(run, keys, table):
    spec = f"{STUDY}[plan]\nn_simulations = 4\nsampling_priors.x = 1\n{keys}"
    assert run("plan", spec, "--check").status == 0
    assert run("plan", spec, *QUIET, "--seed", 1).status == 0
    assert len(brt.read_table(f"out/{table}.csv")) == len(getattr(brt.load("out/plan.nc"), table))


def test_a_check_finds_a_truth_in_the_wrong_unit(run):
    result = run("plan", PLAN.replace("priors.x = 1", "priors.x = 300") + "null.x = 0", "--check")
    assert result.status == 2 and "another unit" in result.err
