"""The cost of plans and of calibration, and whether a plan's fast factors decide as precise ones do.

    python benchmarks/plans.py                                  # all, at full size
    python benchmarks/plans.py fixed pilot_fixed --simulations 20

All run on one core, once compiled. The cases `fixed`, `pilot_fixed` and `calibration` also run on earlier
releases, for figures side by side.
"""

import argparse
import functools
import math
import sys

import numpy as np
from measuring import HERE, reference_data, timed

import bayes_rt as brt
from bayes_rt import Prior

sys.path.append(str(HERE.parent / "tests"))
from real_data import CROSSED, GIBSONWU_PRIORS, STAN_HM_PRIORS

ONE_CORE = {"cores": 1, "random_seed": 1, "progress": False}
READING = {
    "Intercept": 6,
    "x": Prior("Normal", mu=0.06, sigma=0.01),
    "sigma": 0.45,
    "sd": [0.25, 0.08, 0.15, 0.03],
}
ACCURACY = {"Intercept": 1, "x": Prior("Normal", mu=0.5, sigma=0.1), "sd": [0.7, 0.3, 0.5, 0.2]}
MIXTURE = {"engaged_Intercept": 6.4, "guess_Intercept": 5.3, "engaged_x": 0.08, "engaged_sigma": 0.3}
MIXTURE |= {"guess_sigma": 0.4, "p_engaged": 0.85, "p_correct": 0.95, "sd": 0.2}


def square(subjects, items=16):
    return brt.latin_square(subjects=subjects, items=items, conditions={"x": [-0.5, 0.5]})


def reading(size, priors):
    return brt.mixed_model(CROSSED, square(size), time_unit="ms", priors=priors)


def accuracy(size, priors):
    return brt.mixed_model(CROSSED, square(size), family="bernoulli", priors=priors)


def hm(size, priors):
    return brt.hm(brt.persons_by_items(persons=size, items=10, time_unit="s"), priors=priors)


def pcm(size, priors):
    return brt.pcm(brt.persons_by_items(persons=size, items=10, categories=3, groups=2), priors=priors)


def mixture(size, priors):
    return brt.guessing_mixture(
        square(size, 40), time_unit="ms", correct="acc", engaged="x + (1|subj)", priors=priors
    )


def cost(plan, build, sizes, count, **options):
    plan(build, sizes[:1], n_simulations=1, **options, **ONE_CORE)
    result, cpu, _ = timed(plan, build, sizes, n_simulations=count, **options, **ONE_CORE)
    factors = len(getattr(result, "paths", result.simulations))
    failed = result.table["failed"].sum()
    return f"{factors:,} factors in {cpu:.1f} CPU s, {cpu / factors:.3f} each; {failed} failed"


@functools.cache
def pilot_options():
    frame = brt.read_table(reference_data() / "gg05_rc.csv")
    frame = frame.assign(rt=frame["RT"], x=(frame["condition"] == "objgap") - 0.5)
    fit = brt.sample(brt.mixed_model(CROSSED, frame, time_unit="ms"), **ONE_CORE)
    return {"null": {"x": 0}, "pilot": fit, "fitting_priors": {"x": GIBSONWU_PRIORS["x"]}}


def fixed(count=200):
    priors = {"sampling_priors": READING, "fitting_priors": GIBSONWU_PRIORS}
    yield cost(brt.plan_sample_size, reading, [40, 80, 160, 320], count, null={"x": 0}, **priors)


def pilot_fixed(count=200):
    yield cost(brt.plan_sample_size, reading, [100, 200], count, **pilot_options())


def pilot_sequential(count=200):
    yield cost(brt.plan_sequential, reading, range(20, 201, 20), count, **pilot_options())


def other_models(count=200):
    for build, sizes, tested, truths in (
        (hm, [100, 300], "ability_speed_corr", {"ability_speed_corr": 0.3, "speed_sd": 0.3}),
        (pcm, [100, 300], "ability_mean", {"ability_mean": 0.4, "ability_sd": 1}),
        (mixture, [20, 40], "engaged_x", MIXTURE),
        (accuracy, [24, 80], "x", ACCURACY),
    ):
        found = cost(brt.plan_sample_size, build, sizes, count, null={tested: 0}, sampling_priors=truths)
        yield f"{build.__name__} at {sizes}: {found}"


def agreement(build, size, truths, fitting, count=1000):
    """Half of the data sets come from each hypothesis. The reference is what `bayes_factor` computes.

    Its error is 0.05, or 0.01 where that leaves its own side of a threshold in doubt.
    """
    from bayes_rt.workflow.simulation import Simulator
    from bayes_rt.workflow.studies.fast_factors import Decisive, FastFactor

    factor, tolerance = FastFactor(build(size, fitting), build(size, fitting | {"x": 0})), Decisive(10)
    simulators, rows = [Simulator(build(size, fitting | truths | null)) for null in ({}, {"x": 0})], []
    for n in range(count):
        simulation = simulators[n % 2](rng := np.random.default_rng([size, n]))
        fast, cpu, _ = timed(factor, simulation, tolerance, rng)
        full, full_cpu, _ = timed(factor.by_sampling, simulation, 0.05, rng)
        if tolerance.distance(full.estimate.value) < 4 * full.estimate.error:
            full = factor.by_sampling(simulation, 0.01, rng)
        rows.append([fast.estimate.value, full.estimate.value, cpu, full_cpu])
        if len(rows) % 50 == 0 or len(rows) == count:
            logs, seconds = np.split(np.array(rows), 2, axis=1)
            sides = np.sign(logs) * (abs(logs) >= math.log(10))
            power, each = (sides[::2] > 0).mean(0), np.median(seconds, axis=0)
            yield (
                f"{(sides[:, 0] == sides[:, 1]).sum()} of {len(rows)} decisions agree; power {power[0]:.3f} "
                f"against {power[1]:.3f}; median CPU s {each[0]:.3f} against {each[1]:.3f}"
            )


def calibration(count=20):
    """The HM that is also set against simuk, whose wide priors make many posteriors hard."""
    model = hm(200, STAN_HM_PRIORS)
    brt.calibrate(model, 2, cores=1, random_seed=0)
    result, cpu, _ = timed(brt.calibrate, model, count, **ONE_CORE)
    yield f"{cpu / count:.2f} CPU s a simulation; {result.n_failed} of {count} failed"


CASES = {
    "fixed": fixed,
    "pilot_fixed": pilot_fixed,
    "pilot_sequential": pilot_sequential,
    "other_models": other_models,
    "lognormal_small": functools.partial(agreement, reading, 40, READING, GIBSONWU_PRIORS),
    "lognormal_large": functools.partial(agreement, reading, 320, READING, GIBSONWU_PRIORS),
    "bernoulli_small": functools.partial(agreement, accuracy, 24, ACCURACY, {}),
    "bernoulli_large": functools.partial(agreement, accuracy, 120, ACCURACY, {}),
    "calibration": calibration,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--simulations", type=int)
    arguments = parser.parse_args()
    for name in arguments.cases or CASES:
        for line in CASES[name](*filter(None, [arguments.simulations])):
            print(f"{name}: {line}", flush=True)
