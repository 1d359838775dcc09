"""Timed tests with every option of their time part, and their likelihood by plain quadrature in SciPy."""

import numpy as np
import pandas as pd
from scipy import special, stats

import bayes_rt as brt


class TimedCase:
    """Random parameters for a model, and data simulated from them."""

    def __init__(
        self,
        builder=brt.hm,
        *,
        persons=8,
        items=6,
        top=2,
        missing=0.0,
        limit=np.inf,
        groups=1,
        seed=0,
        **options,
    ):
        rng = np.random.default_rng(seed)
        sizes = np.maximum(rng.integers(2, top + 1, items), [top] + [2] * (items - 1))
        design = brt.persons_by_items(
            persons=persons, items=items, categories=sizes.tolist(), time_unit="s", groups=groups
        ).layout
        shape = design.scores.shape
        design = brt.Responses(
            -(rng.random(shape) < missing).astype(int),
            sizes,
            design.persons,
            design.items,
            times=np.where(rng.random(shape) < missing, np.nan, 1.0),
            time_unit="s",
            time_limit=limit * rng.uniform(0.8, 1.2, items),
            groups=design.groups,
            group_labels=design.group_labels,
        )
        covariates = pd.DataFrame({"x": rng.normal(size=persons)}, design.persons)
        recipe = builder(design, covariates=covariates, **options).recipe
        self.family, self.model, self.options = recipe.family, recipe.family.model, recipe.record.options
        self.x = self.model.observed(design).covariates
        values = {
            "discrimination": 1.3 * rng.lognormal(0, 0.4, items),
            "intercept": np.concatenate([-np.sort(rng.normal(0, 1.5, k - 1)) for k in sizes]),
            "guessing": np.where(sizes == 2, 0.2, 0.0),
            "ability_mean": rng.normal(0, 0.7, groups),
            "ability_sd": rng.uniform(0.7, 1.3, groups),
            "ability_effect": rng.normal(0, 0.5, 1),
            "speed_mean": rng.normal(0, 0.2, groups),
            "speed_sd": np.array([0.35]),
            "speed_effect": rng.normal(0, 0.2, 1),
            "ability_speed_corr": rng.uniform(-0.8, 0.8, 1),
            "time_intensity": rng.normal(3, 0.4, items),
            "time_sd": rng.uniform(0.3, 0.7, items),
            "speed_loading": rng.uniform(0.6, 1.4, items),
            "time_shift": rng.normal(0, 0.25, sizes.sum()),
            "time_sd_ratio": rng.lognormal(0, 0.15, sizes.sum()),
            "time_skew": rng.normal(0, 0.4, items),
            "time_tail": rng.lognormal(0, 0.2, items),
            "general_score_loading": rng.normal(0.3, 0.8, items),
            "general_time_loading": rng.normal(0, 0.25, items),
            "engagement": rng.normal(1.5, 1, items),
            "engagement_speed": rng.normal(-2, 3, 1),
            "guess_Intercept": np.array([1.5]),
            "guess_sigma": np.array([0.7]),
            "guess_correct": np.array([0.25]),
        }
        self.p = {name: values[name] for name in recipe.parameters}
        self.data = self.family.simulate(design, self.p, rng)[0]
        self.observed = self.model.observed(self.data)

    def score_probabilities(self, j, ability, general):
        p, start = self.p, np.cumsum([0, *(self.data.n_categories - 1)])
        x = p["discrimination"][j] * ability + p.get("general_score_loading", 0 * p["time_sd"])[j] * general
        logits = np.array([x + intercept for intercept in p["intercept"][start[j] : start[j + 1]]])
        if self.options["scores"] == "grm" or len(logits) == 1:
            chance = p["guessing"][j] if "guessing" in p else 0
            above = chance + (1 - chance) * special.expit(logits)
            return -np.diff([1 + 0 * x, *above, 0 * x], axis=0)
        return special.softmax([0 * x, *logits.cumsum(0)], axis=0)

    def time_likelihood(self, j, score, time, speed, general):
        p, cell = self.p, self.data.n_categories[:j].sum() + score
        mean = p["time_intensity"][j] - p["speed_loading"][j] * speed
        mean = mean + p.get("general_time_loading", 0 * p["time_sd"])[j] * general
        sd = p["time_sd"][j]
        if "time_shift" in p:
            mean, sd = mean + p["time_shift"][cell], sd * p["time_sd_ratio"][cell]
        z, slope = (np.log(time) - mean) / sd, 1 / (sd * time)
        if "time_skew" in p:
            skew, tail, normal = p["time_skew"][j], p["time_tail"][j], np.linspace(-12, 12, 2401)
            bent, weights = np.sinh(tail * np.arcsinh(normal) + skew), 0.01 * stats.norm.pdf(normal)
            spread = np.sqrt(bent**2 @ weights - (bent @ weights) ** 2)
            raw = bent @ weights + spread * z
            angle = (np.arcsinh(raw) - skew) / tail
            z, slope = np.sinh(angle), slope * spread * np.cosh(angle) / (tail * np.hypot(1, raw))
        return special.ndtr(-z) if time >= self.data.time_limits[j] else stats.norm.pdf(z) * slope

    def response_likelihood(self, person, j, ability, speed, general):
        """That of an engaged response, and that of a guess, each with the probability of its state."""
        p, score, time = self.p, self.data.scores[person, j], self.data.times[person, j]
        timed_out = time >= self.data.time_limits[j]
        unknown = score < 0 or (timed_out and self.options["time_outs"] == "hidden")
        possible = range(self.data.n_categories[j]) if unknown else [score]
        chances = self.score_probabilities(j, ability, general)
        engaged = sum(
            chances[k] * (1 if np.isnan(time) else self.time_likelihood(j, k, time, speed, general))
            for k in possible
        )
        if "engagement" not in p:
            return engaged, 0
        times = stats.lognorm(p["guess_sigma"][0], scale=np.exp(p["guess_Intercept"][0]))
        guess = stats.binom.pmf(possible, self.data.n_categories[j] - 1, p["guess_correct"]).sum()
        guess *= 1 if np.isnan(time) else times.sf(time) if timed_out else times.pdf(time)
        share = special.expit(p["engagement"][j] + p["engagement_speed"] * speed)
        return share * engaged, (1 - share) * guess

    def exact(self, person):
        """A person's log likelihood, each factor's first two moments, and the chances of guesses."""
        p, bifactor = self.p, "general_time_loading" in self.p
        z = np.linspace(-7, 7, 71) if bifactor else np.linspace(-9, 9, 301)
        a, b, general = z[:, None, None], z[:, None], z if bifactor else np.zeros(1)
        group, rho = self.observed.groups[person], p.get("ability_speed_corr", 0)
        ability = p["ability_mean"][group] + self.x[person] @ p["ability_effect"] + p["ability_sd"][group] * a
        speed = p["speed_mean"][group] + self.x[person] @ p["speed_effect"] + p["speed_sd"] * b
        weights = stats.norm.pdf(a) * stats.norm.pdf(b, rho * a, np.sqrt(1 - rho**2)) * (z[1] - z[0]) ** 2
        weights = weights * (stats.norm.pdf(general) * (z[1] - z[0]) if bifactor else 1)
        guesses = []
        for j in range(len(self.data.items)):
            engaged, guess = self.response_likelihood(person, j, ability, speed, general)
            weights = weights * (engaged + guess)
            guesses.append(guess / (engaged + guess + 1e-300) if "engagement" in p else 0)
        total = weights.sum()
        factors = {"ability": ability, "speed": speed} | ({"general": general} if bifactor else {})
        if bifactor:
            a, g = (
                p[name] @ (self.data.n_categories - 1) for name in ("discrimination", "general_score_loading")
            )
            factors["overall_ability"] = (a * ability + g * general) / np.hypot(a, g)
        moments = {name: [(weights * x**n).sum() / total for n in (1, 2)] for name, x in factors.items()}
        return np.log(total), moments, [(weights * guess).sum() / total for guess in guesses]
