"""A normal mean with a known SD of 1 and a Normal(0, 1) prior, whose plans are known independently."""

import numpy as np
import pandas as pd
from scipy import optimize, stats

import bayes_rt as brt

FITTING = {"Intercept": brt.Prior("Normal", mu=0, sigma=1), "sigma": 1}


def one_mean(size, priors):
    design = brt.Design(pd.DataFrame({"n": range(size)}))
    return brt.mixed_model("y ~ 1", design, family="normal", priors=priors)


def log_factor(total, n):
    return total**2 / (2 * (n + 1)) - np.log(n + 1) / 2


def chance_of_passing(n, threshold, centre, spread=0.0):
    """That the factor is at least the threshold, when the mean is Normal(centre, spread)."""
    cut = np.sqrt(max(2 * (n + 1) / n * np.log(threshold * np.sqrt(n + 1)), 0))
    z = stats.norm(centre * np.sqrt(n), np.sqrt(1 + n * spread**2))
    return z.sf(cut) + z.cdf(-cut)


def size_needed(threshold, centre, spread=0.0, power=0.8):
    return optimize.brentq(lambda n: chance_of_passing(n, threshold, centre, spread) - power, 2, 1e6)


def sequential_endings(looks, threshold, mean):
    """Of 200,000 studies: the shares with evidence for H1 and for H0, and the mean and SD of the size."""
    looks, steps = np.array(looks), np.diff(looks, prepend=0)
    totals = np.random.default_rng(0).normal(mean * steps, np.sqrt(steps), (200_000, len(looks))).cumsum(1)
    logs = log_factor(totals, looks)
    ends = ((abs(logs) >= np.log(threshold)) | (looks == looks[-1])).argmax(1)
    last = logs[np.arange(len(logs)), ends]
    return (
        (last >= np.log(threshold)).mean(),
        (last <= -np.log(threshold)).mean(),
        looks[ends].mean(),
        looks[ends].std(),
    )
