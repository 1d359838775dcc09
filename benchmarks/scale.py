"""Waiting time and peak memory, each case in a new process. All large data are simulated."""

import sys
import tempfile

import numpy as np
import real_data
from measuring import in_new_process, reference_data, timed
from simulated import rating_scale, simulated, timed_test

import bayes_rt as brt


def adaptive_test():
    """Each person gets 30 of the items near their ability."""
    rng = np.random.default_rng(1)
    ability = rng.normal(0, 1.2, 20_000)
    difficulty = np.sort(rng.normal(0, 1.3, 600))
    asked = np.zeros((20_000, 600), bool)
    for row, own in zip(asked, ability, strict=True):
        row[np.argpartition(abs(difficulty - own + rng.normal(0, 0.7, 600)), 30)[:30]] = True
    design = brt.persons_by_items(persons=20_000, items=600, administered=asked)
    return brt.pcm(simulated(brt.pcm(design), 1, difficulty=difficulty, ability=ability)[0])


def reading(share):
    from sampling import reading_study

    build = reading_study(500, 100)
    return build.func(build.args[0], build.args[1].sample(frac=share, random_state=1), **build.keywords)


MODELS = {
    "HM, 2,000 x 100": lambda: brt.hm(timed_test(brt.hm, 2000, 100, seed=1)[0]),
    "HM, 20,000 x 100": lambda: brt.hm(timed_test(brt.hm, 20_000, 100, seed=1)[0]),
    "PCM, 2,000 x 30": lambda: brt.pcm(rating_scale(brt.pcm, 2000, 30, 3, seed=1)[0]),
    "PCM, 1,000,000 x 30": lambda: brt.pcm(rating_scale(brt.pcm, 1_000_000, 30, 3, seed=1)[0]),
    "GRM, 5,000 x 40": lambda: brt.grm(rating_scale(brt.grm, 5000, 40, 4, seed=1)[0]),
    "adaptive Rasch test, 20,000 x 30 of 600": adaptive_test,
    "Bi-HM, 10,000 x 60": lambda: brt.bihm(timed_test(brt.bihm, 10_000, 60, seed=1)[0]),
    "mixed model, 500 x 100": lambda: reading(1),
    "mixed model, 500 x 100 with 10% missing": lambda: reading(0.9),
    "mixture, all of dots": lambda: real_data.dots(reference_data() / "dots.csv"),
}


def results():
    """Wall time from a fit to its slowest table, its checks and its report, once their code is loaded."""
    chess, timss = real_data.chess(reference_data()), real_data.timss(reference_data())
    tables = [brt.item_table, brt.population_table, brt.person_scores, brt.information]
    tables += [brt.item_fit, brt.person_fit, brt.local_dependence, brt.observed_means]
    for builder, data in (
        (brt.hm, chess),
        (brt.bihm, chess),
        (brt.pcm, timss),
        (brt.gpcm, timss),
        (brt.grm, timss),
    ):
        fit, _, sampling = timed(brt.sample, model := builder(data), random_seed=1)
        brt.result_tables(fit, checks=False)
        own = [*tables, brt.dependence] if builder is brt.bihm else tables
        slowest = max((timed(table, fit)[2], table.__name__) for table in own)
        checks = timed(brt.prior_check, model)[2], timed(brt.posterior_check, fit)[2]
        with tempfile.TemporaryDirectory() as folder:
            report = timed(brt.write_report, fit, f"{folder}/report.html")[2]
        yield (
            f"{builder.__name__}: sample {sampling:.1f} s; {slowest[1]} {slowest[0]:.2f} s; "
            f"prior check {checks[0]:.1f} s; posterior check {checks[1]:.1f} s; report {report:.1f} s"
        )


def fit_and_score(name):
    model = MODELS[name]()
    fit, cpu, wall = timed(brt.sample, model, random_seed=1)
    scoring = f"; scoring {timed(brt.person_scores, fit)[2]:.1f} s" if "person" in model.coords else ""
    print(
        f"4 x {fit.posterior.sizes['draw']} draws in {wall:.1f} s, {cpu:.1f} CPU s{scoring}; "
        f"{str(brt.verdict(fit)).split('. ')[0]}"
    )


CASES = {
    "results of chess and TIMSS": results,
    **{
        name: lambda name=name: ["{}; process: {}".format(*in_new_process(["-W", "ignore", __file__, name]))]
        for name in MODELS
    },
}

if __name__ == "__main__":
    fit_and_score(sys.argv[1])
