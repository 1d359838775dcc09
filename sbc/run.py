"""Run the calibration studies, and write each one's table and plot to sbc/results.

    python sbc/run.py              # all of them
    python sbc/run.py hm pcm       # some

A study that fails is run once more at four times the size, with another seed, and both runs are kept.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_rt as brt

RESULTS = Path(__file__).parent / "results"
CHECKPOINTS = Path(__file__).parents[1] / "out" / "sbc"
N_SIMULATIONS, FALSE_ALARMS, SEED = 500, 0.01, 1
CROSSED = "rt ~ x + (x|subj) + (x|item)"


def timed(persons=50, items=5, **options):
    return brt.persons_by_items(persons=persons, items=items, time_unit="s", **options)


def rated(categories=(2, 3, 3, 4), **options):
    return brt.persons_by_items(persons=100, items=len(categories), categories=categories, **options)


def square(subjects, items):
    return brt.latin_square(subjects=subjects, items=items, conditions={"x": [-0.5, 0.5]})


# Each person misses one item of five.
ASKED = (np.arange(40)[:, None] + np.arange(5)) % 5 > 0
# Small designs are the hard case: their posteriors are furthest from normal.
MODELS = {
    "hm": lambda: brt.hm(timed(200, 10)),
    "bihm": lambda: brt.bihm(timed(40, 5)),
    "hm_censored": lambda: brt.hm(timed(40, 5, time_limit=40, administered=ASKED)),
    "fix_bihm": lambda: brt.bihm(timed(40, 5), general="equal"),
    "pcm": lambda: brt.pcm(rated(groups=2)),
    "rsm": lambda: brt.rsm(rated((4, 4, 4, 4))),
    "gpcm": lambda: brt.gpcm(rated()),
    "grm": lambda: brt.grm(rated()),
    "guessing_mixture": lambda: brt.guessing_mixture(
        square(6, 40), time_unit="ms", correct="acc", engaged="x + (1|subj)", guess="(1|subj)", engagement="x"
    ),
    "mixed_model": lambda: brt.mixed_model(CROSSED, square(16, 8), time_unit="ms"),
}
FACTORS = {
    "factor_mixed_model": lambda: (MODELS["mixed_model"](), {"x": 0}),
    "factor_hm_correlation": lambda: (brt.hm(timed(50, 4)), {"ability_speed_corr": 0}),
}


def run(name, count, seed, options):
    """One study. Each model gets a tenth of the false-alarm rate, and each factor half of it."""
    options = options | {"n_simulations": count, "random_seed": seed, "checkpoint": CHECKPOINTS / name}
    start = time.perf_counter()
    stem = name if count == N_SIMULATIONS else f"{name}_rerun"
    if name in MODELS:
        result = brt.calibrate(MODELS[name](), alpha=FALSE_ALARMS / 10, **options)
        tests, several_modes = result.table, result.n_multimodal
        table = result.table
    else:
        result = brt.calibrate_bayes_factor(*FACTORS[name](), alpha=FALSE_ALARMS / len(FACTORS), **options)
        tests, several_modes = result.tests, 0
        table = result.table.set_index("probability")
    table.to_csv(RESULTS / f"{stem}.csv", float_format="%.4g")
    brt.plot_calibration(result).savefig(RESULTS / f"{stem}.png", dpi=80)
    row = {
        "simulations": count,
        "tests": len(tests),
        "smallest_adjusted_p": round(float(tests["p_adjusted"].min()), 5),
        "threshold": result.alpha,
        "failed_fits": result.n_failed,
        "several_modes": several_modes,
        "passed": bool(result.passed and result.n_failed < 0.01 * count),
    }
    print(stem, json.dumps(row), f"{time.perf_counter() - start:.0f} s", flush=True)
    summary = RESULTS / "summary.csv"
    rows = pd.read_csv(summary, index_col="study").to_dict("index") if summary.exists() else {}
    rows.pop(f"{name}_rerun", None)
    pd.DataFrame.from_dict(rows | {stem: row}, "index").sort_index().rename_axis("study").to_csv(summary)
    return row["passed"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", help=", ".join([*MODELS, *FACTORS]))
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    for study in arguments.studies or [*MODELS, *FACTORS]:
        if not run(study, N_SIMULATIONS, SEED, {"cores": arguments.cores}):
            run(study, 4 * N_SIMULATIONS, SEED + 1, {"cores": arguments.cores})
