"""The trial models of the contract test, and their densities as the cards state them."""

import numpy as np
import pandas as pd
from scipy import special, stats

import bayes_rt as brt


def trials():
    return brt.latin_square(subjects=6, items=8, conditions={"x": [-0.5, 0.5], "w": [-1.0, 1.0]})


MODELS = {
    "mixed_model": lambda data=None, **more: brt.mixed_model(
        "rt ~ x + w + (x + w|subj) + (1|item)", data or trials(), time_unit="ms", **more
    ),
    "guessing_mixture": lambda data=None, **more: brt.guessing_mixture(
        data or trials(),
        time_unit="ms",
        correct="acc",
        engaged="x + (x|subj)",
        guess="(1|subj)",
        engagement="w",
        chance=0.25,
        **more,
    ),
}


PRIOR_DRAWS = ["mixed_model", "guessing_mixture"]


def exact_joint_prior(record, truth, names):
    """What the prior has beyond one independent density for each prior key."""
    total = 0.0
    if "corr_partial" in names:  # LKJ(2) in three dimensions, and the Jacobian from partial correlations
        total += np.log(np.linalg.det(correlation_matrix(truth["corr"])) / (3 * np.pi**2 / 16))
        total += 0.5 * np.log1p(-(truth["corr_partial"][:2] ** 2)).sum()
    if record.builder == "guessing_mixture":
        effects = np.column_stack(
            [truth[f"subj_{term}"] for term in ("engaged_Intercept", "engaged_x", "guess_Intercept")]
        )
        total += (
            stats.multivariate_normal(
                cov=np.outer(truth["sd"], truth["sd"]) * correlation_matrix(truth["corr"])
            )
            .logpdf(effects)
            .sum()
        )
        total -= stats.norm(6.4, 1).logcdf(truth["engaged_Intercept"])
    return total


def correlation_matrix(corr):
    return np.array([[1, corr[0], corr[1]], [corr[0], 1, corr[2]], [corr[1], corr[2], 1]])


def exact_log_likelihood(record, t):
    data = record.data
    if record.builder == "mixed_model":
        f, y = data.frame, np.log(data.outcome)
        z = np.column_stack([np.ones(len(f)), f.x, f.w])
        between = np.outer(t["sd"][:3], t["sd"][:3]) * correlation_matrix(t["corr"])
        same = [np.equal.outer(f[name].to_numpy(), f[name].to_numpy()) for name in ("subj", "item")]
        covariance = (
            z @ between @ z.T * same[0] + t["sd"][3] ** 2 * same[1] + t["sigma"] ** 2 * np.eye(len(f))
        )
        return stats.multivariate_normal(z @ [t["Intercept"], t["x"], t["w"]], covariance).logpdf(y) - y.sum()
    f, subj = data.frame, pd.factorize(data.frame.subj)[0]
    engaged = (
        t["engaged_Intercept"]
        + t["subj_engaged_Intercept"][subj]
        + f.x * (t["engaged_x"] + t["subj_engaged_x"][subj])
    )
    guess = t["guess_Intercept"] + t["subj_guess_Intercept"][subj]
    p = special.expit(special.logit(t["p_engaged"]) + f.w * t["engagement_w"])
    first = stats.lognorm.pdf(data.outcome, t["engaged_sigma"], scale=np.exp(engaged)) * stats.bernoulli.pmf(
        data.correct, t["p_correct"]
    )
    second = stats.lognorm.pdf(data.outcome, t["guess_sigma"], scale=np.exp(guess)) * stats.bernoulli.pmf(
        data.correct, 0.25
    )
    return np.log(p * first + (1 - p) * second).sum()
