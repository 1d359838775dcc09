from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from given_fits import fit_at, simulated

import bayes_rt as brt
from bayes_rt.workflow.planning.plans import Plan
from bayes_rt.workflow.sampling.convergence import Verdict
from bayes_rt.workflow.studies.calibration import Calibration
from bayes_rt.workflow.studies.factor_calibration import FactorCalibration

HOSTILE = ("$x^$", "<b>bold</b>", "反应时间", "<script>alert(1)</script>", "_{{ 7*7 }}\x07 & \U0001fae0")


def judged(fit, **changes):
    fit = fit.copy()
    fit.attrs |= replace(Verdict(True, 1.001, 900.0, 0), **changes).to_attributes()
    return fit


def hostile_fit(builder, categories):
    rng = np.random.default_rng(0)
    record, values, _ = simulated(rng, builder, 80, categories)
    persons = pd.Index([f"<img src=x{n}>" for n in range(80)])
    fit = fit_at(
        replace(record, data=replace(record.data, items=HOSTILE, persons=persons)), values, rng, 40, 0.05
    )
    fit["posterior"] = fit["posterior"].to_dataset()[["ability_sd"]]
    return judged(fit)


@pytest.fixture(scope="session")
def with_verdict():
    return judged


@pytest.fixture(scope="session")
def labels():
    return HOSTILE


@pytest.fixture(scope="session")
def gpcm():
    return hostile_fit("gpcm", [2, 3, 4, 3, 2])


@pytest.fixture(scope="session")
def bihm():
    return hostile_fit("bihm", [2] * 5)


@pytest.fixture(scope="session")
def tables(gpcm):
    return brt.result_tables(gpcm)


@pytest.fixture(scope="session")
def calibration():
    """The ranks of `high` are those of a posterior that lies too high."""
    rng, names = np.random.default_rng(0), ["a[1]", "a[2]", "high"]
    ranks = pd.DataFrame(rng.integers([100, 100, 50], size=(200, 3)), columns=names)
    p = [0.5, 0.4, 1e-9]
    table = pd.DataFrame(
        {"p_value": p, "p_adjusted": p, "passed": [True, True, False]}, pd.Index(names, name="q")
    )
    fits = pd.DataFrame({"status": ["ok"] * 199 + ["error"], "problem": [""] * 199 + ["<b>broke</b>"]})
    return Calibration(False, table, ranks, pd.DataFrame({"bias": [0.1]}), fits, 200, 1, 0, 0.01, 1)


@pytest.fixture(scope="session")
def factor_calibration():
    shares = {"share_h1": [0.2, 0.9], "share_h1_lower": [0.1, 0.8], "share_h1_upper": [0.3, 1.0]}
    table = pd.DataFrame({"n": [5, 5], "probability": [0.25, 0.85]} | shares)
    factors = pd.DataFrame({"truth": ["H1", "H0"], "probability": [0.9, 0.2], "status": "ok", "problem": ""})
    return FactorCalibration(True, table, pd.DataFrame({"p_adjusted": [0.5]}), factors, 2, 0, 0.01, 1)


@pytest.fixture(scope="session")
def plan():
    sizes = [(20, 8), (40, 16)]
    table = pd.DataFrame(
        [(size, truth) for size in sizes for truth in ("H1", "H0")], columns=["size", "truth"]
    )
    runs = table.assign(log_bf10=np.log([10, 0.5, 1000, 0.1]), status="ok", problem="")
    chances = np.array([0.4, 0.01, 0.9, 0.02])
    table = table.assign(p_for_h1=chances, p_for_h1_lower=0.9 * chances, p_for_h1_upper=1.1 * chances)
    return Plan(sizes[1], tuple(sizes), table, runs, "bayes_factor", 10, 0.8, "Enough.", "We drew x < 1.", 1)
