"""The test models' likelihood by plain quadrature in SciPy. It shares no code with the package."""

import numpy as np
from scipy import special, stats


def category_log_probabilities(x, intercepts, graded):
    """Categories along the first axis."""
    logits = x + np.reshape(intercepts, (-1,) + (1,) * np.ndim(x))
    if graded:
        at_least = np.concatenate(
            [np.ones((1, *np.shape(x))), special.expit(logits), np.zeros((1, *np.shape(x)))]
        )
        return np.log(np.maximum(-np.diff(at_least, axis=0), 1e-300))
    return special.log_softmax(np.concatenate([np.zeros((1, *np.shape(x))), logits.cumsum(0)]), axis=0)


def _scores(p, data, person, graded, ability, general):
    total = 0.0 * ability + 0.0 * general
    start = np.concatenate([[0], np.cumsum(data.n_categories - 1)])
    for j in np.flatnonzero(data.scores[person] >= 0):
        x = p["discrimination"][j] * ability + (
            p["general_score_loading"][j] * general if "general_score_loading" in p else 0
        )
        log_p = category_log_probabilities(x, p["intercept"][start[j] : start[j + 1]], graded)
        if "guessing" in p and (c := p["guessing"][j]):
            log_p = np.log([(1 - c) * np.exp(log_p[0]), c + (1 - c) * np.exp(log_p[1])])
        total = total + log_p[data.scores[person, j]]
    return total


def _times(p, data, person, speed, general):
    total = 0.0 * speed + 0.0 * general
    for j in np.flatnonzero(~np.isnan(data.times[person])):
        mean = p["time_intensity"][j] - p["speed_loading"][j] * speed
        mean = mean + (p["general_time_loading"][j] * general if "general_time_loading" in p else 0)
        time = data.times[person, j]
        z = (np.log(time) - mean) / p["time_sd"][j]
        total = total + (
            special.log_ndtr(-z)
            if time >= data.time_limits[j]
            else -z * z / 2 - np.log(time * p["time_sd"][j] * np.sqrt(2 * np.pi))
        )
    return total


def integrate_person(p, data, person, graded=False, covariates=None, nodes=401, reach=10):
    """A person's log likelihood, and the posterior of each factor as nodes and weights."""
    group = 0 if data.groups is None else data.groups[person]
    x = np.zeros(0) if covariates is None else covariates.centred[person]
    z = np.linspace(-reach, reach, nodes)
    log_step, prior = np.log(z[1] - z[0]), stats.norm.logpdf(z)
    ability = p["ability_mean"][group] + x @ p.get("ability_effect", x) + p["ability_sd"][group] * z
    grids = {"ability": ability}
    if "time_sd" not in p:
        marginals = {"ability": _scores(p, data, person, graded, ability, 0.0) + prior + log_step}
    else:
        speed = grids["speed"] = p["speed_mean"][group] + x @ p.get("speed_effect", x) + p["speed_sd"][0] * z
        if "general_score_loading" in p:
            grids["general"] = z
            scores = _scores(p, data, person, graded, ability[:, None], z) + prior[:, None] + log_step
            times = _times(p, data, person, speed[:, None], z) + prior[:, None] + log_step
            by_scores = special.logsumexp(scores, 0)
            by_times = special.logsumexp(times, 0)
            marginals = {
                "ability": special.logsumexp(scores + by_times + prior + log_step, 1),
                "speed": special.logsumexp(times + by_scores + prior + log_step, 1),
                "general": by_scores + by_times + prior + log_step,
            }
        else:
            rho = p["ability_speed_corr"][0]
            joint = (
                prior[:, None] + stats.norm.logpdf(z, rho * z[:, None], np.sqrt(1 - rho**2)) + 2 * log_step
            )
            joint = (
                joint
                + _scores(p, data, person, graded, ability, 0.0)[:, None]
                + _times(p, data, person, speed, 0.0)
            )
            marginals = {"ability": special.logsumexp(joint, 1), "speed": special.logsumexp(joint, 0)}
    total = special.logsumexp(marginals["ability"])
    return total, {name: (grids[name], np.exp(values - total)) for name, values in marginals.items()}


def is_graded(record):
    return record.options.get("scores", record.builder) == "grm"


def integrate_scales(p, record, scales, person, nodes=45, reach=7):
    """A person's log likelihood over correlated abilities, and the points and weights of the posterior."""
    data, size = record.data, len(scales)
    group = 0 if data.groups is None else data.groups[person]
    mean, sd = (p[name].reshape(-1, size)[group] for name in ("ability_mean", "ability_sd"))
    if record.covariates is not None:
        mean = mean + record.covariates.centred[person] @ p["ability_effect"].reshape(-1, size)
    axis = np.linspace(-reach, reach, nodes)
    z = np.stack(np.meshgrid(*[axis] * size, indexing="ij"), -1).reshape(-1, size)
    points = mean + sd * (z @ np.linalg.cholesky(p["scale_corr"]).T)
    logs = -0.5 * (z**2).sum(1) + size * np.log((axis[1] - axis[0]) / np.sqrt(2 * np.pi))
    for items, ability in zip(scales.values(), points.T, strict=True):
        answers = data.with_outcomes(np.where(np.isin(data.items, items), data.scores, -1))
        logs += _scores(p, answers, person, is_graded(record), ability, 0.0)
    total = special.logsumexp(logs)
    return total, points, np.exp(logs - total)
