"""Times by score and rapid guessing as a PyMC user writes them, persons sampled, with bayes_rt's priors.

Scores are complete and 0/1, and times are log seconds, both persons by items.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.polynomial.hermite_e import hermegauss


def _hm(n_persons, n_items):
    """The logits, the mean log times, the time SDs, the intensities and the speeds."""
    a, s = pm.LogNormal("a", 0, 0.7, shape=n_items), pm.LogNormal("s", -0.7, 0.6, shape=n_items)
    mean, sd = pm.Normal("item_mean", [0, 3], 1.5), pm.LogNormal("item_sd", [0.2, -0.7], 0.6)
    r, corr = (2 * pm.Beta(name, 2, 2) - 1 for name in ("item_corr", "corr"))
    d = pm.Normal("d", mean[0], sd[0], shape=n_items)
    beta = pm.Normal("beta", mean[1] + r * sd[1] / sd[0] * (d - mean[0]), sd[1] * pt.sqrt(1 - r**2))
    persons = pm.Normal("persons", shape=(2, n_persons))
    theta, z = persons[0], persons[1]
    speed = (pm.LogNormal("speed_sd", -1.3, 0.7) * (corr * theta + pt.sqrt(1 - corr**2) * z))[:, None]
    return theta[:, None] * a + d, beta - speed, s, beta, speed


def _pooled(name, size, mean, sd, centred=True):
    mean, sd = pm.Normal(f"{name}_mean", *mean), pm.LogNormal(f"{name}_sd", *sd)
    return pm.Normal(name, mean, sd, shape=size) if centred else mean + sd * pm.Normal(name, shape=size)


def _normal(z):
    return -0.5 * z * z


def by_score(scores, log_times, log_limit=np.inf):
    """A time-out hides its score, which is summed out for those cells alone."""
    (n_persons, n_items), late = scores.shape, log_times >= log_limit
    with pm.Model() as model:
        logit, mean, s, _, _ = _hm(n_persons, n_items)
        shift = _pooled("shift", n_items, (0, 0.4), (-1.6, 0.6))
        ratio = _pooled("ratio", n_items, (0, 0.25), (-2, 0.5))
        low, high = (s * pt.exp(half * ratio) for half in (-0.5, 0.5))
        z = (log_times - mean - (scores - 0.5) * shift) / pt.switch(scores, high, low)
        normaliser = ((scores == 0) & ~late).sum(0) @ pt.log(low) + ((scores == 1) & ~late).sum(0) @ pt.log(
            high
        )
        pm.Potential(
            "answered", (~late * (_normal(z) - pt.softplus((1 - 2 * scores) * logit))).sum() - normaliser
        )
        if late.any():
            cells = np.nonzero(late)
            item, right, early = cells[1], pt.sigmoid(logit[cells]), mean[cells] - log_limit
            wrong_late = pm.math.invprobit((early - 0.5 * shift[item]) / low[item])
            right_late = pm.math.invprobit((early + 0.5 * shift[item]) / high[item])
            pm.Potential("time_outs", pt.log((1 - right) * wrong_late + right * right_late).sum())
    return model


def _skewed(residual, n_items):
    """The log density of sinh-arcsinh residuals with mean 0 and SD 1, up to a constant."""
    skew = _pooled("skew", n_items, (0, 0.4), (-1.6, 0.5))
    tail = pt.exp(_pooled("tail", n_items, (0, 0.2), (-2.3, 0.4), centred=False))
    nodes, weights = hermegauss(24)
    bent, weights = pt.sinh(tail[:, None] * np.arcsinh(nodes) + skew[:, None]), weights / weights.sum()
    mean = bent @ weights
    sd = pt.sqrt(bent**2 @ weights - mean**2)
    raw = mean + sd * residual
    z = pt.sinh((pt.arcsinh(raw) - skew) / tail)
    return _normal(z) + 0.5 * pt.log((1 + z * z) / (1 + raw * raw)) + pt.log(sd / tail)


def rapid_guessing(scores, log_times, skewed):
    n_persons, n_items = scores.shape
    with pm.Model() as model:
        logit, mean, s, beta, speed = _hm(n_persons, n_items)
        residual = (log_times - mean) / s
        engaged = (_skewed(residual, n_items) if skewed else _normal(residual)) - pt.log(s)
        engaged -= pt.softplus((1 - 2 * scores) * logit)
        odds = _pooled("engagement", n_items, (4, 2), (-0.6, 0.5), centred=False)
        odds += pm.Normal("engagement_speed", 0, 5) * speed
        bound = pt.minimum(beta.min(), beta.mean() + np.log(0.6))
        gamma = pm.TruncatedNormal("guess_Intercept", 1, 1.5, upper=bound)
        sigma, correct = pm.LogNormal("guess_sigma", -0.5, 0.4), pm.Beta("guess_correct", 2, 5)
        guess = _normal((log_times - gamma) / sigma) - pt.log(sigma)
        guess += pt.switch(scores, pt.log(correct), pt.log1p(-correct))
        pm.Potential("responses", (guess + pt.softplus(odds + engaged - guess) - pt.softplus(odds)).sum())
    return model
