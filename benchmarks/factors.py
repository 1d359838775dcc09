"""The cost of Bayes factors, sensitivity curves, plans and calibration, once compiled."""

import importlib.util
import shutil
import subprocess

import numpy as np
import pymc as pm
import real_data
from measuring import HERE, in_new_process, reference_data, timed

import bayes_rt as brt
from bayes_rt import Prior


def gibsonwu():
    alternative = real_data.gibsonwu(reference_data())
    null = real_data.gibsonwu(reference_data(), x=0)
    brt.bayes_factor(alternative, null, random_seed=0)
    runs = [timed(brt.bayes_factor, alternative, null, mcse=0.02, random_seed=seed) for seed in range(1, 6)]
    cpu = np.mean([run[1] for run in runs])
    yield f"{runs[0][0]} {cpu:.2f} CPU s, the mean of five"
    vary = {"x": [Prior("Normal", mu=0, sigma=width) for width in np.geomspace(0.005, 1, 11)]}
    curve = timed(brt.sensitivity, alternative, null, vary, mcse=0.02, random_seed=1)[1]
    yield f"an 11-point sensitivity curve: {curve:.2f} CPU s, or {curve / cpu:.1f} factors"
    if not shutil.which("Rscript"):
        yield "brms is not installed"
        return
    command = ["Rscript", HERE / "peers" / "brms_bayes_factor.R", reference_data() / "gibsonwu.csv"]
    *_, seconds, _, factor = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.split()
    yield f"brms: BF10 = {factor}, {seconds} CPU s: ours is {float(seconds) / cpu:.0f}x cheaper"


def plan():
    def build(size, priors):
        design = brt.latin_square(subjects=size, items=16, conditions={"x": [-0.5, 0.5]})
        return brt.mixed_model(real_data.CROSSED, design, time_unit="ms", priors=priors)

    expected = {
        "Intercept": 6,
        "x": Prior("Normal", mu=0.06, sigma=0.01),
        "sigma": 0.45,
        "sd": [0.25, 0.08, 0.15, 0.03],
    }
    priors = {"sampling_priors": expected, "fitting_priors": real_data.GIBSONWU_PRIORS}
    result, _, wall = timed(
        brt.plan_sample_size, build, [40, 80, 160, 320], null={"x": 0}, random_seed=1, **priors
    )
    yield f"1,600 factors in {wall:.0f} s; {result.table['failed'].sum()} failed. {result.statement}"


def calibration():
    model = brt.hm(brt.persons_by_items(persons=200, items=10, time_unit="s"))
    result, _, wall = timed(brt.calibrate, model, 500, random_seed=1)
    yield f"500 simulations of an HM with 200 x 10 in {wall:.0f} s; {result.n_failed} failed"


def against_simuk():
    """One core each. simuk takes the textbook graph, with the draws that we take."""
    if not importlib.util.find_spec("simuk"):
        yield "simuk is not installed"
        return
    import simuk
    from peers import textbook

    model = brt.hm(
        brt.persons_by_items(persons=200, items=10, time_unit="s"), priors=real_data.STAN_HM_PRIORS
    )
    brt.calibrate(model, 2, cores=1, random_seed=0)
    ours = timed(brt.calibrate, model, 20, cores=1, random_seed=1)[1] / 20
    options = {"draws": 300, "chains": 2, "cores": 1, "progressbar": False}
    peer = textbook.hm(np.zeros((200, 10), int), np.zeros((200, 10)))
    pm.sample(model=peer, **options | {"draws": 2, "tune": 2})
    theirs = timed(simuk.SBC(peer, num_simulations=5, sample_kwargs=options, seed=1).run_simulations)[1] / 5
    yield f"CPU s a simulation: ours {ours:.2f}, simuk {theirs:.1f}: ours is {theirs / ours:.0f}x"


def memory():
    code = (
        "import sys, bayes_rt as brt; brt.calibrate(brt.pcm(brt.persons_by_items(persons=100, items=4)), "
        "int(sys.argv[1]), cores=1, random_seed=1)"
    )
    for count in (2, 50, 500):
        yield f"{count} simulations: {in_new_process(['-c', code, count])[1]}"


CASES = {
    "gibsonwu": gibsonwu,
    "plan": plan,
    "calibration": calibration,
    "simuk": against_simuk,
    "memory": memory,
}
