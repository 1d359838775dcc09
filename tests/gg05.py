"""The models of Grodner and Gibson's (2005) reading data, with the priors of the brms references."""

import numpy as np

import bayes_rt as brt
from bayes_rt import Prior

CROSSED = " ~ x + (x|subj) + (x|item)"


def gg05_rc(reference_data, family):
    frame = brt.read_table(reference_data / "gg05_rc.csv")
    frame["x"] = np.where(frame["condition"] == "objgap", 0.5, -0.5)
    if family == "bernoulli":
        priors = {
            "Intercept": Prior("Normal", mu=0, sigma=1.5),
            "x": Prior("Normal", mu=0, sigma=0.5),
            "sd": Prior("HalfNormal", sigma=1),
        }
        return brt.mixed_model("qcorrect" + CROSSED, frame, family=family, priors=priors)
    priors = {
        "Intercept": Prior("Normal", mu=6, sigma=0.6),
        "x": Prior("Normal", mu=0, sigma=0.1),
        "sigma": Prior("HalfNormal", sigma=1),
        "sd": Prior("HalfNormal", sigma=0.5),
        "shift": Prior("Uniform", lower=0, upper=117),
    }
    return brt.mixed_model("RT" + CROSSED, frame, family=family, time_unit="ms", priors=priors)
