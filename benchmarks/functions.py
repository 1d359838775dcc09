"""Every public function and command: its first and second call, on a small input and a large one.

The first call in a process loads or compiles code. Peak memory is the process's after that call. The
data are simulated: 300 x 12 and, at ten times the persons, 3,000 x 12.
"""

import io
import os
import resource
import sys
import tempfile
from pathlib import Path

import pandas as pd
import real_data
from measuring import HERE, in_new_process, timed
from simulated import rating_scale, timed_test

import bayes_rt as brt

SIZES = [int(size) for size in os.environ.get("FUNCTION_SIZES", "300,3000").split(",")]


def calls(persons, folder):
    """By name, in an order in which each can use the results of the earlier ones."""
    data = timed_test(brt.bihm, persons, 12, seed=1)[0]
    ratings = [rating_scale(brt.gpcm, persons, 12, 4, seed=1)[0]]
    ratings.append(ratings[0].take(slice(persons // 2)))
    data.to_frame().to_csv(folder / "wide.csv", index=False)
    long = ratings[0].to_frame().reset_index(names="id").melt("id")
    short, study, r = {"draws": 250, "random_seed": 1}, {"n_simulations": 4, "cores": 1, "random_seed": 1}, {}
    expected = {"Intercept": 6, "x": 0.05, "sigma": 0.4, "sd": 0.1}

    def reading(size=persons // 10, priors=None, trials=None):
        design = (
            brt.latin_square(subjects=size, items=16, conditions={"x": [-0.5, 0.5]})
            if trials is None
            else trials
        )
        return brt.mixed_model(real_data.CROSSED, design, time_unit="ms", priors=priors)

    def guessing(trials):
        return brt.guessing_mixture(trials, time_unit="ms", correct="acc", engaged="x + (1|subj)")

    def drawn(plot, *names):
        return lambda: plot(*(r[name] for name in names)).savefig(io.BytesIO(), format="png")

    def of(*names):
        return lambda function: (function.__name__, lambda: function(*(r[name] for name in names)))

    steps = {
        "read_table": lambda: brt.read_table(folder / "wide.csv"),
        "from_wide": lambda: brt.Responses.from_wide(
            r["read_table"], scores="item*", times="item*_time", time_unit="s"
        ),
        "from_long": lambda: brt.Responses.from_long(long, person="id", item="variable", score="value"),
        "person_covariates": lambda: brt.person_covariates(data, pd.DataFrame({"z": data.times[:, 0]})),
        "persons_by_items": lambda: brt.persons_by_items(persons=persons, items=12),
        "latin_square": lambda: brt.latin_square(subjects=persons, items=16, conditions={"x": [0, 1]}),
        "between_subjects": lambda: brt.between_subjects(
            subjects=10, conditions={"x": [-0.5, 0.5]}, items=persons // 3
        ),
        **{builder.__name__: lambda builder=builder: builder(data) for builder in (brt.hm, brt.bihm)},
        **{
            builder.__name__: lambda builder=builder: builder(ratings[0])
            for builder in (brt.pcm, brt.rsm, brt.gpcm, brt.grm)
        },
        "simulate": lambda: brt.simulate(reading(), expected, random_seed=1),
        "mixed_model": lambda: reading(trials=r["simulate"]),
        "guessing_mixture": lambda: guessing(brt.simulate(guessing(r["between_subjects"]), random_seed=1)),
        **{
            f"sample {name}": lambda name=name: brt.sample(r[name], **short)
            for name in ("hm", "bihm", "gpcm", "mixed_model", "guessing_mixture")
        },
        "sample another form": lambda: brt.sample(brt.gpcm(ratings[1]), **short),
        "save": lambda: brt.save(r["sample hm"], folder / "fit.nc", overwrite=True),
        "load": lambda: brt.load(folder / "fit.nc"),
        **dict(map(of("hm"), (brt.default_priors, brt.draw_parameters, brt.prior_check))),
        **dict(
            map(
                of("sample hm"),
                (
                    brt.verdict,
                    brt.item_table,
                    brt.population_table,
                    brt.information,
                    brt.person_scores,
                    brt.reliability,
                ),
            )
        ),
        **dict(
            map(
                of("sample hm"),
                (brt.log_likelihood, brt.item_fit, brt.person_fit, brt.local_dependence, brt.observed_means),
            )
        ),
        **dict(map(of("sample hm"), (brt.posterior_check, brt.prior_sensitivity, brt.result_tables))),
        **dict(map(of("sample mixed_model"), (brt.group_effects, brt.group_effect_draws))),
        **dict(map(of("sample guessing_mixture"), (brt.guess_probabilities, brt.guessing_rates))),
        "dependence": lambda: brt.dependence(r["sample bihm"], r["sample hm"]),
        "compare": lambda: brt.compare({"hm": r["sample hm"], "bihm": r["sample bihm"]}),
        "link": lambda: brt.link(r["sample another form"], r["sample gpcm"], anchors=data.items[:8]),
        "link_forms": lambda: brt.link_forms(
            {"new": r["sample another form"], "old": r["sample gpcm"]}, "old"
        ),
        **dict(map(of("link"), (brt.equate, brt.linked_items, brt.group_means))),
        "linked_scores": lambda: brt.linked_scores(r["link"], r["person_scores"]),
        "reported_scores": lambda: brt.reported_scores(r["linked_scores"], 10, 50),
        "anchor_check": lambda: brt.anchor_check(ratings[0], data.items[:8]),
        "marginal_likelihood": lambda: brt.marginal_likelihood(r["mixed_model"], random_seed=1),
        "bayes_factor": lambda: brt.bayes_factor(r["mixed_model"], {"x": 0}, random_seed=1),
        "sensitivity": lambda: brt.sensitivity(
            r["mixed_model"], {"x": 0}, {"x": [brt.Prior("Normal", sigma=s) for s in (0.1, 1)]}, random_seed=1
        ),
        "calibrate": lambda: brt.calibrate(r["mixed_model"], **study),
        "recovery": lambda: brt.recovery(r["mixed_model"], **study),
        "calibrate_bayes_factor": lambda: brt.calibrate_bayes_factor(r["mixed_model"], {"x": 0}, **study),
        "plan_sample_size": lambda: brt.plan_sample_size(
            reading, [persons // 10], null={"x": 0}, sampling_priors=expected, **study
        ),
        "plan_precision": lambda: brt.plan_precision(
            reading, [persons // 10], parameter="x", width=0.1, sampling_priors=expected, **study
        ),
        "write_report": lambda: brt.write_report(r["sample hm"], folder / "report.html", overwrite=True),
    }
    sources = dict.fromkeys(
        ("category_curves", "cumulative_curves", "expected_scores", "wright_map", "information", "items"),
        "sample gpcm",
    )
    sources |= {
        "persons": "sample hm",
        "mixture": "sample guessing_mixture",
        "effects": "sample mixed_model",
        "check": "posterior_check",
    }
    sources |= {
        "comparison": "compare",
        "calibration": "calibrate",
        "plan": "plan_sample_size",
        "conversion": "equate",
    }
    sources |= {name: name for name in ("dependence", "sensitivity", "link")}
    return r, steps | {
        f"plot_{name}": drawn(getattr(brt, f"plot_{name}"), source) for name, source in sources.items()
    }


def measure(persons):
    with tempfile.TemporaryDirectory() as folder:
        results, steps = calls(persons, Path(folder))
        for name, step in steps.items():
            results[name], first, _ = timed(step)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{name}: {first:.2f} CPU s, then {timed(step)[1]:.2f}; {peak:.0f} MB", flush=True)
    functions = {name for name in brt.__all__ if name[0].islower()}
    print(f"not covered: {sorted(functions - {name.split()[0] for name in steps}) or 'none'}")


def library(persons):
    with tempfile.TemporaryDirectory() as cache:
        cold = persons == SIZES[0] and "FUNCTION_SIZES" not in os.environ
        yield f"with {'an empty' if cold else 'a warm'} compile cache"
        printed, cost = in_new_process(["-W", "ignore", __file__, persons], cache if cold else None)
    yield from [*printed.splitlines(), f"all: {cost}"]


def commands():
    yield f"import: {in_new_process(['-c', 'import bayes_rt'])[1]}"
    yield f"--help: {in_new_process(['-m', 'bayes_rt', '--help'])[1]}"
    with tempfile.TemporaryDirectory() as folder:
        for command, spec in (("fit", "hm"), ("fit", "hm"), ("calibrate", "pcm"), ("plan", "plan")):
            arguments = [
                "-m",
                "bayes_rt",
                command,
                HERE.parent / "models" / f"{spec}.toml",
                "--out",
                f"{folder}/{command}",
                "--overwrite",
            ]
            yield f"{command} {spec}.toml: {in_new_process(arguments, f'{folder}/cache')[1]}"


CASES = {
    **{f"{persons} persons": lambda persons=persons: library(persons) for persons in SIZES},
    "commands": commands,
}

if __name__ == "__main__":
    measure(int(sys.argv[1]))
