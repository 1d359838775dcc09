"""The cost of Bayes factors, sensitivity curves and calibration, once compiled."""

import functools
import importlib.util
import json
import os
import shutil
import subprocess

import numpy as np
import pymc as pm
import real_data
from gg05 import gg05_rc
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


def gg05(family):
    """Side by side with brms if BAYES_RT_RUN_BRMS is set, and else against the reference file's times."""
    model = gg05_rc(reference_data(), family)
    brt.bayes_factor(model, {"x": 0}, random_seed=0)
    runs = [
        timed(brt.bayes_factor, model, {"x": 0}, mcse=0.015, cores=1, random_seed=seed)
        for seed in range(1, 9)
    ]
    logs, cpu = np.array([run[0].log_bf10 for run in runs]), np.mean([run[1] for run in runs])
    yield (
        f"BF10 = {np.exp(logs.mean()):.3f} ({runs[0][0].method}); one run's log has a stated error of "
        f"{np.mean([run[0].mcse for run in runs]):.3f} and an "
        f"SD of {logs.std(ddof=1):.3f}; {cpu:.2f} CPU s, the mean of 8"
    )
    stored = json.loads((reference_data() / "gg05_rc_brms.json").read_text())[family]
    seconds = stored["h1"]["cpu_seconds"] + stored["h0"]["cpu_seconds"]
    yield (
        f"brms, as stored: BF10 = {np.mean(stored['bf10']):.3f}, three bridges of one fit with an SD of "
        f"{np.log(stored['bf10']).std(ddof=1):.3f}; {seconds:.0f} CPU s: ours is {seconds / cpu:.0f}x cheaper"
    )
    if os.environ.get("BAYES_RT_RUN_BRMS"):
        command = ["Rscript", HERE / "peers" / "brms_gg05.R", reference_data() / "gg05_rc.csv", family]
        seconds, factor, error = map(float, subprocess.check_output(command, text=True).split()[-3:])
        yield (
            f"brms, here: BF10 = {factor:.3f}, stated error {error:.3f}; "
            f"{seconds:.0f} CPU s: ours is {seconds / cpu:.0f}x cheaper"
        )


def growth():
    """Simulated at about the estimates of gg05_rc, three data sets at each size."""
    families = {
        "bernoulli": ({}, {"Intercept": 2.3, "x": 0.2, "sd": [0.35, 0.6, 1.2, 0.5]}),
        "shifted_lognormal": (
            {"time_unit": "ms"},
            {"Intercept": 5.4, "x": 0.05, "sigma": 0.5, "shift": 110, "sd": [0.5, 0.3, 0.05, 0.12]},
        ),
    }
    for family, (options, truth) in families.items():
        build = functools.partial(brt.mixed_model, "y ~ x + (x|subj) + (x|item)", family=family, **options)
        costs = {}
        for subjects in (40, 40, 400):  # the first pass compiles
            design = build(brt.latin_square(subjects=subjects, items=16, conditions={"x": [-0.5, 0.5]}))
            models = [
                build(brt.simulate(design, truth | {"corr": 0}, random_seed=seed)) for seed in (1, 2, 3)
            ]
            costs[subjects] = np.mean(
                [timed(brt.bayes_factor, model, {"x": 0}, cores=1, random_seed=1)[1] for model in models]
            )
        yield (
            f"{family}: {costs[40]:.2f} CPU s at 40 x 16 and "
            f"{costs[400]:.2f} at 400 x 16: {costs[400] / costs[40]:.1f} times"
        )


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
    "gg05_bernoulli": functools.partial(gg05, "bernoulli"),
    "gg05_shifted": functools.partial(gg05, "shifted_lognormal"),
    "growth": growth,
    "calibration": calibration,
    "simuk": against_simuk,
    "memory": memory,
}
