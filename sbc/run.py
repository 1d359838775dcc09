"""Run the calibration studies of sbc/cases. Each writes its table, plot and summary to sbc/results.

    python sbc/run.py                                   # all of them
    python sbc/run.py hm pcm --simulations 200 --cores 1
    python sbc/run.py --summary                         # the results so far, without running anything

A study that fails is run once more at four times the size, with another seed, and both runs are kept.
"""

import argparse
import importlib
import json
import pkgutil
import time
from pathlib import Path

import cases
import pandas as pd

import bayes_rt as brt

RESULTS = Path(__file__).parent / "results"
CHECKPOINTS = Path(__file__).parents[1] / "out" / "sbc"
N_SIMULATIONS, SEED = 500, 1
MODEL_ALPHA, FACTOR_ALPHA = 0.001, 0.005

MODULES = [importlib.import_module(f"cases.{found.name}") for found in pkgutil.iter_modules(cases.__path__)]
MODELS = {name: make for module in MODULES for name, make in getattr(module, "MODELS", {}).items()}
FACTORS = {name: make for module in MODULES for name, make in getattr(module, "FACTORS", {}).items()}


def run(name, stem, count, seed, cores):
    """Run one study, write the files that start with `stem`, and say whether it passed."""
    options = {"n_simulations": count, "random_seed": seed, "cores": cores, "checkpoint": CHECKPOINTS / name}
    start = time.perf_counter()
    if name in MODELS:
        result = brt.calibrate(MODELS[name](), alpha=MODEL_ALPHA, **options)
        table, tests, several_modes = result.table, result.table, result.n_multimodal
    else:
        result = brt.calibrate_bayes_factor(*FACTORS[name](), method="full", alpha=FACTOR_ALPHA, **options)
        table, tests, several_modes = result.table.set_index("probability"), result.tests, 0
    table.to_csv(RESULTS / f"{stem}.csv", float_format="%.4g")
    brt.plot_calibration(result).savefig(RESULTS / f"{stem}.png", dpi=80)
    row = {
        "simulations": count,
        "seed": seed,
        "tests": len(tests),
        "smallest_adjusted_p": round(float(tests["p_adjusted"].min()), 5),
        "threshold": result.alpha,
        "failed_fits": result.n_failed,
        "several_modes": several_modes,
        "passed": bool(result.passed and result.n_failed < 0.01 * count),
    }
    (RESULTS / f"{stem}.json").write_text(json.dumps(row) + "\n")
    print(stem, json.dumps(row), f"{time.perf_counter() - start:.0f} s", flush=True)
    return row["passed"]


def summary():
    rows = {path.stem: json.loads(path.read_text()) for path in sorted(RESULTS.glob("*.json"))}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("study")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", help=", ".join([*MODELS, *FACTORS]))
    parser.add_argument("--simulations", type=int, default=N_SIMULATIONS)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--no-rerun", action="store_true", help="do not run a failed study again")
    parser.add_argument("--summary", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - {*MODELS, *FACTORS}:
        parser.error(f"There is no study {min(unknown)}. Choose from: {', '.join([*MODELS, *FACTORS])}.")
    if arguments.summary:
        print(summary().to_string())
        parser.exit()
    RESULTS.mkdir(exist_ok=True)
    for study in arguments.studies or [*MODELS, *FACTORS]:
        for outdated in RESULTS.glob(f"{study}_rerun.*"):
            outdated.unlink()
        passed = run(study, study, arguments.simulations, arguments.seed, arguments.cores)
        if not passed and not arguments.no_rerun:
            run(study, f"{study}_rerun", 4 * arguments.simulations, arguments.seed + 1, arguments.cores)
