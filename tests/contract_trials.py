"""The trial models of the contract test, and their densities as the cards state them."""

import numpy as np
import pandas as pd
from scipy import special, stats

import bayes_rt as brt


def trials():
    return brt.latin_square(subjects=6, items=8, conditions={"x": [-0.5, 0.5], "w": [-1.0, 1.0]})


def mixed(formula, **options):
    return lambda data=None, **more: brt.mixed_model(formula, data or trials(), **options, **more)


def mixture(**options):
    options |= {"engaged": "x + (x|subj)", "guess": "(1|subj)", "engagement": "w", "chance": 0.25}
    return lambda data=None, **more: brt.guessing_mixture(
        data or trials(), time_unit="ms", correct="acc", **options, **more
    )


SHIFTED = {"time_unit": "ms", "family": "shifted_lognormal"}
MODELS = {
    "mixed_model": mixed("rt ~ x + w + (x + w|subj) + (1|item)", time_unit="ms"),
    "shifted, sigma": mixed("rt ~ x + w + (x + w|subj) + (1|item)", sigma="x", **SHIFTED),
    "censored": mixed("rt ~ x + (x|subj)", sigma="x + (1|subj)", time_limit=900, **SHIFTED),
    "bernoulli": mixed("acc ~ x + (x + w|subj) + (1|item)", family="bernoulli"),
    "joint_model": lambda data=None, **more: brt.joint_model(
        data or trials(),
        time="rt ~ x + (x|subj)",
        accuracy="acc ~ w + (1|subj)",
        time_limit=900,
        **SHIFTED,
        **more,
    ),
    "guessing_mixture": mixture(family="lognormal"),
    "shifted mixture": mixture(accuracy="x", time_limit=900),
}
PRIOR_DRAWS = ["mixed_model", "guessing_mixture"]


def subject_covariance(truth):
    """Every case has up to three correlated effects of subjects, which come first."""
    corr = np.ravel(truth["corr"])
    size = 2 if len(corr) == 1 else 3
    matrix = np.eye(size)
    matrix[np.triu_indices(size, 1)] = matrix.T[np.triu_indices(size, 1)] = corr
    return matrix, matrix * np.outer(truth["sd"][:size], truth["sd"][:size])


def exact_joint_prior(record, truth, names):
    """What the prior has beyond one independent density for each prior key."""
    total, (correlations, covariance) = 0.0, subject_covariance(truth)
    if "corr_partial" in names:  # LKJ(2) in three dimensions, and the Jacobian from partial correlations
        total += np.log(np.linalg.det(correlations) / (3 * np.pi**2 / 16))
        total += 0.5 * np.log1p(-(truth["corr_partial"][:2] ** 2)).sum()
    if effects := [truth[f"subj_{term}"] for term in record.data.groups[0].terms if f"subj_{term}" in names]:
        total += stats.multivariate_normal(cov=covariance).logpdf(np.column_stack(effects)).sum()
    if "item_Intercept" in names:
        total += stats.norm(0, truth["sd"][3]).logpdf(truth["item_Intercept"]).sum()
    if "guess_Intercept" in names:
        engaged = truth["engaged_Intercept"]
        bound = np.log(0.6 * (truth["shift"] + np.exp(engaged))) if "shift" in truth else engaged
        total -= stats.norm(6.4, 1).logcdf(bound)
    return total


def linear(truth, frame, prefix=""):
    """The predictor whose variables have this prefix."""
    total = 0.0
    for term, column in (("Intercept", 1.0), ("x", frame.x.to_numpy()), ("w", frame.w.to_numpy())):
        total = total + column * truth.get(prefix + term, 0.0)
        for factor in ("subj", "item"):
            if (name := f"{factor}_{prefix}{term}") in truth:
                total = total + column * truth[name][pd.factorize(frame[factor], sort=True)[0]]
    return total


def exact_log_likelihood(record, t):
    data, shift = record.data, t.get("shift", 0.0)
    f, y = data.frame.reindex(columns=["subj", "item", "x", "w"], fill_value=0), data.outcome

    def density(mean, sigma, shift, p_right):
        time = stats.lognorm(sigma, shift, np.exp(mean))
        answer = 1.0 if data.correct is None else stats.bernoulli.pmf(data.correct, p_right)
        return np.where(y >= data.time_limit, time.sf(y), time.pdf(y) * answer)

    if record.options["family"] == "bernoulli":
        return stats.bernoulli.logpmf(y, special.expit(linear(t, f))).sum()
    if "p_engaged" in t:
        p = special.expit(special.logit(t["p_engaged"]) + linear(t, f, "engagement_"))
        right = special.expit(special.logit(t["p_correct"]) + linear(t, f, "accuracy_"))
        engaged = density(linear(t, f, "engaged_"), t["engaged_sigma"], shift, right)
        return np.log(
            p * engaged + (1 - p) * density(linear(t, f, "guess_"), t["guess_sigma"], 0, 0.25)
        ).sum()
    sigma = t["sigma"] * np.exp(linear(t, f, "sigma_"))
    if data.time_limit < np.inf:
        mean = linear(t, f, "" if data.correct is None else "time_")
        return np.log(density(mean, sigma, shift, special.expit(linear(t, f, "accuracy_")))).sum()
    z, y = np.column_stack([np.ones(len(f)), f.x, f.w]), np.log(y - shift)
    same = [np.equal.outer(f[name].to_numpy(), f[name].to_numpy()) for name in ("subj", "item")]
    covariance = z @ subject_covariance(t)[1] @ z.T * same[0] + t["sd"][3] ** 2 * same[1] + np.diag(sigma**2)
    return stats.multivariate_normal(z @ [t["Intercept"], t["x"], t["w"]], covariance).logpdf(y) - y.sum()
