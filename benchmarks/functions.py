"""Every public function and command: its first and second call, on a small input and a large one.

The small input runs on an empty compile cache, so its first calls compile. The large one runs in a new
process on that cache. Peak memory is the process's during the two calls. All data are simulated.
"""

import io
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from measuring import HERE, in_new_process, timed
from real_data import CROSSED
from simulated import rating_scale, timed_test

import bayes_rt as brt


class Size(NamedTuple):
    persons: int
    items: int
    subjects: int  # of a reading study with as many items
    trials: int  # for each of the mixture's 20 subjects


# A usual test has 500 persons, a usual reading study 40 subjects, and a usual mixture 12,000 trials.
SIZES = {"small": Size(200, 12, 20, 100), "large": Size(5000, 40, 400, 6000)}
SHORT = {"draws": 250, "max_draws": 250, "random_seed": 1}
STUDY = {"n_simulations": 4, "cores": 1, "random_seed": 1}
CONDITIONS, NULL = {"x": [-0.5, 0.5]}, {"x": 0}
EXPECTED = {"Intercept": 6, "x": 0.05, "sigma": 0.4, "sd": 0.1}
GUESSES = {"engaged_Intercept": 6.2, "guess_Intercept": 5.4, "p_engaged": 0.8, "sd": 0.1}
GUESSES |= {"engaged_sigma": 0.25, "guess_sigma": 0.4}

# The functions that take one earlier result and nothing else.
OF_RESULT = {
    "hm": "default_priors draw_parameters prior_check",
    "sample hm": "verdict item_table population_table information person_scores reliability log_likelihood "
    "item_fit person_fit local_dependence observed_means posterior_check prior_sensitivity result_tables "
    "plot_persons plot_items",
    "sample bihm": "person_scores item_fit person_fit local_dependence observed_means",
    "sample gpcm": "item_table plot_category_curves plot_cumulative_curves plot_expected_scores "
    "plot_wright_map plot_information",
    "sample mixed_model": "group_effects group_effect_draws posterior_check plot_effects",
    "sample guessing_mixture": "guess_probabilities guessing_rates posterior_check plot_mixture",
    "link": "equate linked_items group_means plot_link plot_conversion",
    "posterior_check of hm": "plot_check",
    "dependence": "plot_dependence",
    "compare hm and bihm": "plot_comparison",
    "sensitivity": "plot_sensitivity",
    "calibrate": "plot_calibration",
    "plan_sample_size": "plot_plan",
}


class Clock:
    """Times calls, and keeps their results for later ones."""

    def __init__(self):
        self.results = {}

    def __call__(self, function, *arguments, of="", **options):
        def call():
            result = function(*arguments, **options)
            if function.__name__.startswith("plot_"):
                result.savefig(io.BytesIO(), format="png")
            return result

        name = f"{function.__name__} {of}".strip()
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak anew
        (result, _, first), (_, _, second) = timed(call), timed(call)
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
        print(f"{name}: {first:.2f} s, then {second:.2f} s; {peak:.0f} MB", flush=True)
        self.results[name] = result
        for later in OF_RESULT.get(name, "").split():
            self(getattr(brt, later), result, of=f"of {name.removeprefix('sample ')}")
        return result


def timed_tests(clock, size, folder):
    frame = timed_test(brt.bihm, size.persons, size.items, seed=1)[0].to_frame()
    frame.to_csv(folder / "wide.csv", index=False)
    frame = clock(brt.read_table, folder / "wide.csv")
    data = clock(brt.Responses.from_wide, frame, scores="item*", times="item*_time", time_unit="s")
    clock(brt.person_covariates, data, pd.DataFrame({"z": data.times[:, 0]}))
    clock(brt.persons_by_items, persons=size.persons, items=size.items)
    fits = {
        name: clock(brt.sample, clock(getattr(brt, name), data), of=name, **SHORT) for name in ("hm", "bihm")
    }
    clock(brt.save, fits["hm"], folder / "fit.nc", overwrite=True)
    clock(brt.load, folder / "fit.nc")
    clock(brt.dependence, fits["bihm"], fits["hm"])
    clock(brt.compare, fits, of="hm and bihm")
    for name, fit in fits.items():
        clock(brt.write_report, fit, folder / "report.html", of=f"of {name}", overwrite=True)


def rated_tests(clock, size, folder):
    data = rating_scale(brt.gpcm, size.persons, size.items, 4, seed=1)[0]
    long = data.to_frame().reset_index(names="id").melt("id")
    clock(brt.Responses.from_long, long, person="id", item="variable", score="value")
    for builder in (brt.pcm, brt.rsm, brt.grm):
        clock(brt.sample, clock(builder, data), of=builder.__name__, **SHORT)
    fit = clock(brt.sample, clock(brt.gpcm, data), of="gpcm", **SHORT)
    clock(brt.write_report, fit, folder / "report.html", of="of gpcm", overwrite=True)
    other, anchors = brt.sample(brt.gpcm(data.take(slice(size.persons // 2))), **SHORT), data.items[:8]
    clock(brt.anchor_check, data, anchors)
    clock(brt.link_forms, {"new": other, "old": fit}, "old", anchors=anchors)
    link = clock(brt.link, other, fit, anchors=anchors)
    clock(brt.reported_scores, clock(brt.linked_scores, link, brt.person_scores(other)), 10, 50)


def experiments(clock, size, folder):
    def build(subjects, priors):
        design = brt.latin_square(subjects=subjects, items=size.items, conditions=CONDITIONS)
        return brt.mixed_model(CROSSED, design, time_unit="ms", priors=priors)

    clock(brt.latin_square, subjects=size.subjects, items=size.items, conditions=CONDITIONS)
    trials = clock(brt.simulate, build(size.subjects, None), EXPECTED, random_seed=1)
    model = clock(brt.mixed_model, CROSSED, trials, time_unit="ms")
    fit = clock(brt.sample, model, of="mixed_model", **SHORT)
    clock(brt.compare, {"one": fit}, of="a mixed model")
    clock(brt.write_report, fit, folder / "report.html", of="of mixed_model", overwrite=True)
    clock(brt.marginal_likelihood, model, random_seed=1)
    clock(brt.bayes_factor, model, NULL, random_seed=1)
    vary = {"x": [brt.Prior("Normal", sigma=width) for width in (0.1, 1)]}
    clock(brt.sensitivity, model, NULL, vary, random_seed=1)
    clock(brt.calibrate, model, **STUDY)
    clock(brt.recovery, model, **STUDY)
    clock(brt.calibrate_bayes_factor, model, NULL, **STUDY)
    plan = {"sampling_priors": EXPECTED, **STUDY}
    clock(brt.plan_sample_size, build, [size.subjects], null=NULL, **plan)
    clock(brt.plan_precision, build, [size.subjects], parameter="x", width=0.1, **plan)


def mixtures(clock, size, folder):
    options = {"time_unit": "ms", "correct": "acc", "engaged": "x + (1|subj)"}
    design = clock(brt.between_subjects, subjects=20, conditions=CONDITIONS, items=size.trials)
    trials = brt.simulate(brt.guessing_mixture(design, **options), GUESSES, random_seed=1)
    fit = clock(brt.sample, clock(brt.guessing_mixture, trials, **options), of="guessing_mixture", **SHORT)
    clock(brt.compare, {"one": fit}, of="a mixture")
    clock(brt.write_report, fit, folder / "report.html", of="of guessing_mixture", overwrite=True)


def measure(size):
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        for part in (timed_tests, rated_tests, experiments, mixtures):
            part(clock, size, Path(folder))
    functions = {name for name in brt.__all__ if name[0].islower()}
    print(f"not covered: {sorted(functions - {name.split()[0] for name in clock.results}) or 'none'}")


def library():
    with tempfile.TemporaryDirectory() as cache:
        for name in SIZES:
            printed, cost = in_new_process(["-W", "ignore", __file__, name], cache)
            yield from (f"{name} | {line}" for line in [*printed.splitlines(), f"all: {cost}"])


def spec_file(name, factor, folder):
    """A shipped spec with ten simulations a study, and `factor` times its persons or subjects."""

    def scaled(line):
        return re.sub(r"\d+", lambda number: str(factor * int(number[0])), line[0])

    text = (HERE.parent / "models" / f"{name}.toml").read_text()
    text = re.sub(r"(?m)^(persons|groups|sizes) = .*", scaled, text)
    text = re.sub(r"n_simulations = \d+", "n_simulations = 10", text)
    (path := Path(folder, f"{name}.toml")).write_text(text)
    return path


def commands():
    yield f"import: {in_new_process(['-c', 'import bayes_rt'])[1]}"
    yield f"--help: {in_new_process(['-m', 'bayes_rt', '--help'])[1]}"
    for command, spec in (("fit", "hm"), ("calibrate", "pcm"), ("plan", "plan")):
        with tempfile.TemporaryDirectory() as folder:
            for case, factor in (("cold", 1), ("warm", 1), ("ten times the size", 10)):
                job = [command, spec_file(spec, factor, folder), "--no-progress", "--out", Path(folder, case)]
                yield f"{command} {spec}.toml, {case}: {in_new_process(['-m', 'bayes_rt', *job], folder)[1]}"


CASES = {"library": library, "commands": commands}

if __name__ == "__main__":
    measure(SIZES[sys.argv[1]])
