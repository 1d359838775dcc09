"""Wall time to a converged posterior, beside that of TAM, mirt and lme4 to estimates with standard errors.

    python benchmarks/run.py point_estimates

Both sides read the same file of simulated data. "In a session" leaves out loading and reading, and ours has
run once before. "New process" is all of the process, with our compiled code on disk. Rscript must be on PATH.
"""

import functools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bayes_rt as brt

HERE = Path(__file__).parent
CONDITIONS, CROSSED = {"x": [-0.5, 0.5]}, "x + (x|subj) + (x|item)"
BUILDERS = {
    **{
        name: lambda frame, name=name: getattr(brt, name)(scores(frame))
        for name in ("pcm", "rsm", "gpcm", "grm")
    },
    "3pl": lambda frame: brt.gpcm(scores(frame), guessing=True),
    "lognormal": lambda frame: brt.mixed_model(f"rt ~ {CROSSED}", frame, time_unit="ms"),
    "bernoulli": lambda frame: brt.mixed_model(f"acc ~ {CROSSED}", frame, family="bernoulli"),
}


def scores(frame):
    return brt.Responses.from_wide(frame, scores="item*")


def test(builder, categories):
    from simulated import rating_scale

    return rating_scale(getattr(brt, builder), 2000, 30, categories, seed=1)[0].to_frame().filter(like="item")


def guessed_test():
    import numpy as np

    rng = np.random.default_rng(1)
    truth = {
        "discrimination": rng.lognormal(0.3, 0.3, 30),
        "difficulty": rng.normal(0, 1, 30),
        "guessing": 0.2,
    }
    model = brt.gpcm(brt.persons_by_items(persons=2000, items=30), guessing=True)
    return brt.simulate(model, truth, random_seed=1).filter(like="item")


def experiment(family, subjects, items, share=1.0):
    truth = {"Intercept": 6, "x": 0.05, "sigma": 0.45, "sd": [0.25, 0.08, 0.15, 0.05], "corr": 0.2}
    if family == "bernoulli":
        truth = {"Intercept": 1, "x": 0.5, "sd": [0.8, 0.3, 0.6, 0.3], "corr": 0.2}
    design = brt.latin_square(subjects=subjects, items=items, conditions=CONDITIONS)
    return brt.simulate(BUILDERS[family](design), truth, random_seed=1).sample(frac=share, random_state=1)


def estimates(builder, frame, seed=1):
    fit = brt.sample(BUILDERS[builder](frame), random_seed=seed)
    (brt.population_table if "subj" in frame else brt.item_table)(fit)
    return brt.verdict(fit)


def wall(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def side_by_side(builder, make_frame, **peers):
    with tempfile.TemporaryDirectory() as folder:
        make_frame().to_csv(path := Path(folder, "data.csv"), index=False)
        frame = brt.read_table(path)
        estimates(builder, frame, seed=0)
        verdict, session = wall(estimates, builder, frame)
        process = wall(subprocess.run, [sys.executable, __file__, builder, path], check=True)[1]
        yield f"ours: {session:.1f} s in a session, {process:.1f} s in a new process. {verdict}"
        if not shutil.which("Rscript"):
            yield "R is not installed"
            return
        for package, model in peers.items():
            command = ["Rscript", HERE / "peers" / "point_estimates.R", package, model, path]
            printed, whole = wall(subprocess.check_output, command, text=True, stderr=subprocess.DEVNULL)
            fitting = float(printed.split()[-1])
            yield (
                f"{package}: {fitting:.1f} s in a session, {whole:.1f} s in a new process; "
                f"ours takes {session / fitting:.2f} and {process / whole:.2f} times that"
            )


def case(builder, make_frame, *arguments, **peers):
    return functools.partial(side_by_side, builder, functools.partial(make_frame, *arguments), **peers)


CASES = {
    "PCM, 2,000 x 30 x 4": case("pcm", test, "pcm", 4, TAM="PCM", mirt="Rasch"),
    "RSM, 2,000 x 30 x 4": case("rsm", test, "pcm", 4, TAM="RSM"),
    "2PL, 2,000 x 30": case("gpcm", test, "gpcm", 2, TAM="2PL", mirt="2PL"),
    "3PL, 2,000 x 30": case("3pl", guessed_test, mirt="3PL"),
    "GPCM, 2,000 x 30 x 4": case("gpcm", test, "gpcm", 4, TAM="GPCM", mirt="gpcm"),
    "GRM, 2,000 x 30 x 4": case("grm", test, "grm", 4, mirt="graded"),
    "mixed model, 40 x 16": case("lognormal", experiment, "lognormal", 40, 16, lme4="lognormal"),
    "mixed model, 500 x 100 with 10% missing": case(
        "lognormal", experiment, "lognormal", 500, 100, 0.9, lme4="lognormal"
    ),
    "Bernoulli mixed model, 80 x 32": case("bernoulli", experiment, "bernoulli", 80, 32, lme4="bernoulli"),
}

if __name__ == "__main__":
    estimates(sys.argv[1], brt.read_table(sys.argv[2]))
