"""The reference data sets as the tests read them, and the priors under which others analysed them."""

import numpy as np

import bayes_rt as brt
from bayes_rt import Prior

CROSSED = "rt ~ x + (x|subj) + (x|item)"
GIBSONWU_PRIORS = {
    "Intercept": Prior("Normal", mu=6, sigma=0.6),
    "x": Prior("Normal", mu=0, sigma=0.1),
    "sigma": Prior("HalfNormal", sigma=1),
    "sd": Prior("HalfNormal", sigma=0.5),
    "corr": Prior("LKJ", eta=2),
}
N400_PRIORS = {
    "Intercept": Prior("Normal", mu=2, sigma=5),
    "x": Prior("Normal", mu=0, sigma=5),
    "sigma": Prior("TruncatedNormal", mu=10, sigma=5, lower=0),
    "sd": Prior("HalfNormal", sigma=2),
    "corr": Prior("LKJ", eta=4),
}
DOTS_PRIORS = {
    **dict.fromkeys(("engaged_Intercept", "guess_Intercept"), Prior("Normal", mu=6, sigma=1)),
    **dict.fromkeys(("engaged_sigma", "guess_sigma"), Prior("Normal", mu=0.5, sigma=0.2, lower=0)),
    "engaged_x": Prior("Normal", mu=0, sigma=0.1),
    "p_engaged": Prior("Beta", alpha=8, beta=2),
    "engagement_x2": Prior("Normal", mu=0, sigma=1),
    "p_correct": Prior("Beta", alpha=995, beta=5),
    "sd": Prior("HalfNormal", sigma=0.5),
    "corr": Prior("LKJ", eta=2),
}
STAN_HM_PRIORS = {
    "discrimination": Prior("LogNormal", mu=0, sigma=0.7),
    "time_sd": Prior("LogNormal", mu=-0.5, sigma=0.7),
    "item_mean": Prior("Normal", mu=[0, 3], sigma=2),
    "item_sd": Prior("HalfNormal", sigma=1.5),
    "speed_sd": Prior("HalfNormal", sigma=1),
    **dict.fromkeys(("item_corr", "ability_speed_corr"), Prior("Uniform", lower=-1, upper=1)),
}
STAN_PCM_PRIORS = {"difficulty": Prior("Normal", mu=0, sigma=2.5), "ability_sd": Prior("HalfNormal", sigma=2)}
INDEPENDENT_BIHM_PRIORS = {
    "easiness": Prior("Normal", mu=0, sigma=2.5),
    "time_intensity": Prior("Normal", mu=3, sigma=1.5),
    "time_sd": Prior("LogNormal", mu=-0.5, sigma=0.7),
}


def chess(folder, time_limit=30):
    """With no limit, the three blank persons are left out too, as the peers need."""
    frame = brt.read_table(folder / "chess.csv")
    codes = {"missing_scores": [9], "missing_times": [10000], "time_limit": time_limit}
    data = brt.Responses.from_wide(frame, scores="Y*", times="RT*", time_unit="s", person="person", **codes)
    return data if np.isfinite(time_limit) else data.take((data.scores >= 0).all(1))


def timss(folder, **options):
    return brt.Responses.from_wide(brt.read_table(folder / "timss.csv"), scores="M0*", **options)


def gibsonwu(folder, **priors):
    frame = brt.read_table(folder / "gibsonwu.csv")
    frame["x"] = np.where(frame["type"] == "obj-ext", 0.5, -0.5)
    persons = priors.pop("persons", "integrated")
    return brt.mixed_model(CROSSED, frame, time_unit="ms", priors=GIBSONWU_PRIORS | priors, persons=persons)


def n400(folder, **priors):
    frame = brt.read_table(folder / "n400.csv")
    frame["x"] = frame["cloze"] - frame["cloze"].mean()
    return brt.mixed_model(
        "n400 ~ x + (x|subj) + (x|item)", frame, family="normal", priors=N400_PRIORS | priors
    )


def dots_frame(path):
    frame = brt.read_table(path)
    return frame.assign(x=(frame["diff"] == "hard") - 0.5, x2=(frame["emphasis"] == "accuracy") - 0.5)


def dots(path, **priors):
    parts = {"engaged": "x + (x|subj)", "guess": "(1|subj)", "engagement": "x2"}
    parts["family"] = "lognormal"
    return brt.guessing_mixture(
        dots_frame(path), time_unit="ms", correct="acc", priors=DOTS_PRIORS | priors, **parts
    )
