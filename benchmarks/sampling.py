"""The smallest bulk ESS over item and population parameters per CPU second, ours beside the peers'.

Warm-up counts and compiling does not. Our figure is that of a whole default `sample` call, with its mode
search and diagnostics. A peer runs four chains as we do, or one where a chain takes many minutes.
"""

import functools
import json
import os
import shutil
import tempfile
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pytensor.tensor as pt
import real_data
from measuring import HERE, reference_data, timed
from peers import textbook
from simulated import rating_scale, timed_test

import bayes_rt as brt
from bayes_rt.workflow.fitted import sampled_persons
from bayes_rt.workflow.sampling.fits import posterior_of

LONG_CASE_CHAINS = int(os.environ.get("PEER_CHAINS", 1))


def smallest_ess(posterior, names):
    return min(float(values.min()) for values in az.ess(posterior, var_names=names).data_vars.values())


def parameter_names(model):
    return [rv.name for rv in model.free_RVs if rv.name not in sampled_persons(model)]


def ours(model):
    posterior_of(model).at(np.zeros((1, posterior_of(model).size)))
    fit, cpu, wall = timed(brt.sample, model, random_seed=1)
    rate = smallest_ess(fit, parameter_names(model)) / cpu
    return rate, f"ours {rate:.0f} ({cpu:.1f} CPU s, {wall:.1f} s, converged: {brt.verdict(fit).converged})"


def sampled_form(model, chains):
    """Under plain nutpie. Bi-HM's chains are turned to one of its mirror modes, or their ESS would be nil."""
    compiled = nutpie.compile_pymc_model(model, var_names=(names := parameter_names(model)))
    options = {"chains": chains, "seed": 1, "save_warmup": False, "progress_bar": False}
    trace, cpu, _ = timed(nutpie.sample, compiled, **options)
    draws = trace.posterior.to_dataset()
    if "general_score_loading" in draws:
        means = draws["general_score_loading"].mean("draw")
        sign = np.sign((means * means.isel(chain=0, drop=True)).sum("item"))
        draws = draws.assign({name: draws[name] * sign for name in names if name.startswith("general")})
    return smallest_ess(draws, names) / cpu


@functools.cache
def stan_model(name):
    import cmdstanpy

    source = shutil.copy(HERE / "peers" / f"{name}.stan", tempfile.mkdtemp())
    return cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True})


def stan(name, data, persons, chains=4):
    if not Path(os.environ.get("CMDSTAN", "/nowhere")).is_dir():
        return None
    model = stan_model(name)
    fit, cpu, _ = timed(model.sample, data, chains=chains, seed=1, show_progress=False)
    variables = {
        key: values.reshape(chains, -1, *values.shape[1:])
        for key, values in fit.stan_variables().items()
        if key not in persons
    }
    return smallest_ess(az.from_dict({"posterior": variables}), list(variables)) / cpu


def beside(model, **peers):
    rate, line = ours(model)
    yield line
    for name, peer in peers.items():
        theirs = peer()
        yield (
            f"{name} is not installed"
            if theirs is None
            else f"{name} {theirs:.3g}: ours is {rate / theirs:.0f}x"
        )


def hm_case(data, chains=4):
    scores, log_times = data.scores.astype(int), np.log(data.times)
    stated = {"N": len(scores), "J": scores.shape[1], "y": scores.T, "log_time": log_times}
    return beside(
        brt.hm(data, priors=real_data.STAN_HM_PRIORS),
        textbook=lambda: textbook.ess_per_cpu_second(textbook.hm(scores, log_times), chains),
        Stan=lambda: stan("hm", stated, ("theta", "z"), chains),
    )


def pcm_case():
    data = real_data.timss(reference_data())
    scores = data.scores.astype(int)
    stated = {"N": len(scores), "J": scores.shape[1], "K": data.n_categories - 1, "y": scores.T + 1}
    return beside(
        brt.pcm(data, priors=real_data.STAN_PCM_PRIORS),
        textbook=lambda: textbook.ess_per_cpu_second(textbook.pcm(scores)),
        Stan=lambda: stan("pcm", stated, ("z",)),
    )


def mixture_case():
    path = reference_data() / "dots600.csv"
    frame = real_data.dots_frame(path)
    stated = {"N": len(frame), "S": 20, "person": frame.subj.astype(int), "correct": frame.acc.astype(int)}
    stated |= {"log_rt": np.log(frame.rt), "hard": frame.x, "careful": frame.x2}
    return beside(real_data.dots(path, p_correct=1), Stan=lambda: stan("mixture", stated, ("u", "R")))


def against_sampled(build, chains=4):
    return beside(build(), **{"sampled form": lambda: sampled_form(build(persons="sampled"), chains)})


def on(builder, data, chains=4):
    return lambda: against_sampled(functools.partial(builder, data()), chains)


def chess(time_limit=np.inf):
    return real_data.chess(reference_data(), time_limit)


def half_of_chess():
    data = chess()
    kept = np.random.default_rng(1).random(data.scores.shape) < 0.5
    return data.with_outcomes(np.where(kept, data.scores, -1), np.where(kept, data.times, np.nan))


def reading_study(subjects, items):
    design = brt.latin_square(subjects=subjects, items=items, conditions={"x": [-0.5, 0.5]})
    truth = {"Intercept": 6, "x": 0.05, "sigma": 0.45, "sd": [0.25, 0.08, 0.15, 0.05], "corr": 0.2}
    frame = brt.simulate(brt.mixed_model(real_data.CROSSED, design, time_unit="ms"), truth, random_seed=1)
    return functools.partial(
        brt.mixed_model, real_data.CROSSED, frame, time_unit="ms", priors=real_data.GIBSONWU_PRIORS
    )


def sat12():
    key = json.loads((reference_data() / "sat12_3pl.json").read_text())["key"]
    return brt.Responses.from_wide(
        (brt.read_table(reference_data() / "sat12.csv") == key) * 1, scores="Item*"
    )


def three_pl_case():
    data = sat12()
    peer = textbook.three_pl(data.scores.astype(int))
    return beside(brt.gpcm(data, guessing=True), textbook=lambda: textbook.ess_per_cpu_second(peer))


def own_function_case():
    def response(ability, discrimination, difficulty):
        logit = discrimination * (ability - difficulty)
        return [-pt.softplus(logit), -pt.softplus(-logit)]

    typed = brt.item_model(sat12(), response, priors=brt.default_priors("gpcm"))
    return [f"item_model: {ours(typed)[1]}", f"gpcm: {ours(brt.gpcm(sat12()))[1]}"]


def ratings():
    frame = brt.read_table(reference_data() / "ratings.csv")
    return brt.Responses.from_wide(frame, scores="k*", person="idstud", rater="rater")


def questionnaire():
    frame = brt.read_table(reference_data() / "bfi.csv")
    return brt.Responses.from_wide(frame, scores="*", reverse=["A1", "C4", "C5", "E1", "E2"])


CASES = {
    "3PL, SAT12": three_pl_case,
    "item_model, SAT12": own_function_case,
    "raters, essays": on(brt.pcm, ratings),
    "three scales, BFI": on(functools.partial(brt.pcm, scales={s: f"{s}*" for s in "ACE"}), questionnaire),
    "HM, chess": lambda: hm_case(chess()),
    "HM, 1,600 x 170": lambda: hm_case(timed_test(brt.hm, 1600, 170, seed=1)[0], LONG_CASE_CHAINS),
    "HM, censored chess": on(brt.hm, lambda: chess(30)),
    "HM, half of chess missing": on(brt.hm, half_of_chess),
    "PCM, TIMSS": pcm_case,
    "GPCM, TIMSS": on(brt.gpcm, lambda: real_data.timss(reference_data())),
    "GRM, TIMSS": on(brt.grm, lambda: real_data.timss(reference_data())),
    "GPCM, 5,000 x 30": on(
        brt.gpcm, lambda: rating_scale(brt.gpcm, 5000, 30, 5, 1, missing=0.1)[0], LONG_CASE_CHAINS
    ),
    "GRM, 5,000 x 30": on(
        brt.grm, lambda: rating_scale(brt.grm, 5000, 30, 5, 1, missing=0.1)[0], LONG_CASE_CHAINS
    ),
    "Bi-HM on chess": on(brt.bihm, chess),
    "Bi-HM on 427 x 60": on(brt.bihm, lambda: timed_test(brt.bihm, 427, 60, seed=1)[0], LONG_CASE_CHAINS),
    "mixture, dots600": mixture_case,
    "mixed model, gibsonwu": lambda: against_sampled(functools.partial(real_data.gibsonwu, reference_data())),
    "mixed model, 320 x 16": lambda: against_sampled(reading_study(320, 16)),
}
