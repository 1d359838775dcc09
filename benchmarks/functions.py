"""Every public function and command: its first and second call, at the usual size and at ten times that.

The usual size runs on an empty compile cache, so its first calls compile. The others run in new processes
on that cache. Peak memory is the process's during the two calls. All data are simulated.

    python benchmarks/functions.py persons programmes    # one size, and some of the parts
"""

import io
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from measuring import HERE, in_new_process, timed
from real_data import CROSSED
from simulated import rating_scale, simulated, timed_test

import bayes_rt as brt


class Size(NamedTuple):
    persons: int
    items: int
    subjects: int  # of a reading study with as many items
    trials: int  # for each of the mixture's 20 subjects


# The usual size, and ten times its persons or its items.
SIZES = {
    "usual": Size(500, 12, 40, 600),
    "persons": Size(5000, 12, 400, 6000),
    "items": Size(500, 120, 40, 6000),
}
SHORT = {"draws": 250, "max_draws": 250, "random_seed": 1}
STUDY = {"n_simulations": 4, "cores": 1, "random_seed": 1}
CONDITIONS, NULL = {"x": [-0.5, 0.5]}, {"x": 0}
EXPECTED = {"Intercept": 6, "x": 0.05, "sigma": 0.4, "sd": 0.1}
GUESSES = {"engaged_Intercept": 6.2, "guess_Intercept": 5.4, "p_engaged": 0.8, "sd": 0.1}
GUESSES |= {"engaged_sigma": 0.25, "guess_sigma": 0.4}

# The functions that take one earlier result and nothing else.
OF_RESULT = {
    "hm": "default_priors prior_table draw_parameters prior_check",
    "sample hm": "verdict item_table population_table information person_scores reliability log_likelihood "
    "item_fit person_fit local_dependence observed_means posterior_check prior_sensitivity result_tables "
    "plot_persons plot_items time_fit time_contribution",
    "sample bihm": "person_scores item_fit person_fit local_dependence observed_means",
    "sample gpcm": "item_table plot_category_curves plot_cumulative_curves plot_expected_scores "
    "plot_wright_map plot_information score_table",
    "sample 3pl": "item_table person_scores item_fit posterior_check",
    "sample item_model": "item_table person_scores",
    "sample groups": "dif plot_dif",
    "sample raters": "rater_table person_scores",
    "sample scales": "person_scores",
    "sample times by score": "person_scores posterior_check",
    "sample rapid guessing": "person_scores guess_probabilities",
    "sample bernoulli": "group_effects posterior_check",
    "sample joint_model": "group_effects posterior_check",
    "sample mixed_model": "group_effects group_effect_draws posterior_check plot_effects "
    "condition_means plot_conditions",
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
        (result, _, first), (_, cpu, second) = timed(call), timed(call)
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
        print(f"{name}: {first:.2f} s, then {second:.2f} s ({cpu:.2f} CPU s); {peak:.0f} MB", flush=True)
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
    clock(brt.sample, brt.hm(data, times="by_score"), of="times by score", **SHORT)
    clock(brt.save, fits["hm"], folder / "fit.nc", overwrite=True)
    clock(brt.load, folder / "fit.nc")
    clock(brt.dependence, fits["bihm"], fits["hm"])
    clock(brt.compare, fits, of="hm and bihm")
    for name, fit in fits.items():
        clock(brt.write_report, fit, folder / "report.html", of=f"of {name}", overwrite=True)


def rapid_guesses(clock, size, folder):
    design = brt.persons_by_items(persons=size.persons, items=size.items, time_unit="s")
    truth = {"engagement_mean": 2.5, "engagement_speed": -1, "guess_Intercept": 0.8, "guess_sigma": 0.5}
    truth |= {"item_mean": [0, 3], "item_sd": [1, 0.3], "time_sd": 0.45, "speed_sd": 0.3}
    data = simulated(brt.hm(design, rapid_guessing=True), 1, **truth)[0]
    clock(brt.sample, brt.hm(data, rapid_guessing=True), of="rapid guessing", **SHORT)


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


def two_parameters(ability, discrimination, difficulty):
    eta = discrimination * (ability - difficulty)
    return [-pt.softplus(eta), -pt.softplus(-eta)]


def programmes(clock, size, folder):
    frame = rating_scale(brt.gpcm, size.persons, size.items, 2, seed=1)[0].to_frame().filter(like="item")
    data, names, turn = brt.Responses.from_wide(frame, scores="item*"), list(frame), np.arange(size.persons)
    clock(brt.sample, brt.gpcm(data, guessing=True), of="3pl", **SHORT)
    model = clock(brt.item_model, data, two_parameters, priors=brt.default_priors("gpcm"))
    clock(brt.sample, model, of="item_model", **SHORT)
    halves = {"first": names[::2], "second": names[1::2]}
    clock(brt.one_scale, clock(brt.sample, brt.gpcm(data, scales=halves), of="scales", **SHORT), "first")
    grouped = brt.Responses.from_wide(frame.assign(group=turn % 2), scores="item*", group="group")
    clock(brt.sample, brt.gpcm(grouped), of="groups", **SHORT)
    long = frame.reset_index(names="id").melt("id")
    long["rater"] = np.random.default_rng(1).integers(8, size=len(long))
    rated = brt.Responses.from_long(long, person="id", item="variable", score="value", rater="rater")
    clock(brt.sample, brt.pcm(rated), of="raters", **SHORT)
    options = frame.astype(int).where(frame == 1, (2 + turn % 3)[:, None] + 0 * frame)
    keyed = brt.Responses.from_wide(options, scores="item*", key=[1] * size.items)
    clock(brt.distractors, keyed)
    clock(brt.plot_distractors, keyed)


def accuracies(clock, size, folder):
    design = brt.latin_square(subjects=size.subjects, items=size.items, conditions=CONDITIONS)
    formulas = {"time": "rt ~ x + (x|subj) + (1|item)", "accuracy": "acc ~ x + (1|subj)", "time_unit": "ms"}
    truth = {
        "time_Intercept": 6,
        "time_x": 0.05,
        "accuracy_Intercept": 1,
        "accuracy_x": 0.5,
        "sigma": 0.4,
        "sd": 0.2,
    }
    trials = brt.simulate(brt.joint_model(design, **formulas), truth, random_seed=1)
    clock(brt.sample, clock(brt.joint_model, trials, **formulas), of="joint_model", **SHORT)
    model = brt.mixed_model(CROSSED.replace("rt", "acc"), trials, family="bernoulli")
    clock(brt.contrast, clock(brt.sample, model, of="bernoulli", **SHORT), "x")
    clock(brt.bayes_factor, model, NULL, of="bernoulli", random_seed=1)


def experiments(clock, size, folder):
    def build(subjects, priors):
        design = brt.latin_square(subjects=subjects, items=size.items, conditions=CONDITIONS)
        return brt.mixed_model(CROSSED, design, time_unit="ms", priors=priors)

    clock(brt.latin_square, subjects=size.subjects, items=size.items, conditions=CONDITIONS)
    trials = clock(brt.simulate, build(size.subjects, None), EXPECTED, random_seed=1)
    model = clock(brt.mixed_model, CROSSED, trials, time_unit="ms")
    fit = clock(brt.sample, model, of="mixed_model", **SHORT)
    clock(brt.predict, fit, trials)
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
    clock(brt.plan_sequential, build, [size.subjects // 2, size.subjects], null=NULL, **plan)
    clock(brt.plan_precision, build, [size.subjects], parameter="x", width=0.1, **plan)


def mixtures(clock, size, folder):
    options = {"time_unit": "ms", "correct": "acc", "engaged": "x + (1|subj)"}
    design = clock(brt.between_subjects, subjects=20, conditions=CONDITIONS, items=size.trials)
    trials = brt.simulate(brt.guessing_mixture(design, **options), GUESSES, random_seed=1)
    fit = clock(brt.sample, clock(brt.guessing_mixture, trials, **options), of="guessing_mixture", **SHORT)
    clock(brt.compare, {"one": fit}, of="a mixture")
    clock(brt.write_report, fit, folder / "report.html", of="of guessing_mixture", overwrite=True)


PARTS = {
    part.__name__: part
    for part in (timed_tests, rapid_guesses, rated_tests, programmes, experiments, accuracies, mixtures)
}


def measure(size, *parts):
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        for part in parts or PARTS:
            PARTS[part](clock, size, Path(folder))
    functions = {name for name in brt.__all__ if name[0].islower()}
    print(f"not covered: {sorted(functions - {name.split()[0] for name in clock.results}) or 'none'}")


def growth(usual, larger):
    """From what two sizes printed: the calls whose CPU time or peak memory grew most."""
    pattern = r"(?m)^(.*): .*\(([\d.]+) CPU s\); (\d+) MB"
    before, after = (
        pd.DataFrame(re.findall(pattern, text), columns=["call", "CPU", "MB"])
        .groupby("call")
        .last()
        .astype(float)
        for text in (usual, larger)
    )
    # Shorter times are mostly rounding.
    for name, ratios in (after / before.clip(lower=0.05)).items():
        worst = ", ".join(f"{call} {ratio:.1f}" for call, ratio in ratios.nlargest(8).items())
        yield f"{name}: {(ratios > 10).sum()} of {len(ratios)} calls grew over tenfold; {worst}"


def library():
    with tempfile.TemporaryDirectory() as cache:
        printed = {}
        for name in SIZES:
            printed[name], cost = in_new_process(["-W", "ignore", __file__, name], cache)
            grown = growth(printed["usual"], printed[name]) if name != "usual" else ()
            yield from (f"{name} | {line}" for line in [*printed[name].splitlines(), *grown, f"all: {cost}"])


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
    measure(SIZES[sys.argv[1]], *sys.argv[2:])
