"""Item tables for tests, and their curves written out plainly with SciPy."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax


def table_of(items, **constant):
    """An item table from dicts with item, model, a, b (a list) and optionally c."""
    rows = [
        (item["item"], step, item["model"], item["a"], b, item.get("c", 0))
        for item in items
        for step, b in enumerate(item["b"], 1)
    ]
    names = ["item", "step", "model", "discrimination", "difficulty", "guessing"]
    return pd.DataFrame(rows, columns=names).assign(**constant)


def random_table(rng, models, prefix="q", steps=None):
    items = []
    for j, model in enumerate(models):
        size = 1 if model in ("rasch", "2pl", "3pl") else steps or rng.integers(2, 5)
        b = rng.normal(0, 1, size)
        if model == "grm":
            b = np.sort(b) + 0.3 * (np.arange(size) - (size - 1) / 2)
        a = 1.0 if model in ("rasch", "pcm", "rsm") else rng.lognormal(0.1, 0.3)
        c = rng.uniform(0.05, 0.3) if model == "3pl" else 0
        items.append({"item": f"{prefix}{j}", "model": model, "a": a, "b": b, "c": c})
    return table_of(items)


def on_new_scale(table, A, B):
    """The table as a form would have it whose abilities map to the table's by A * theta + B."""
    return table.assign(discrimination=table.discrimination * A, difficulty=(table.difficulty - B) / A)


def curves(table, theta):
    """Each item's category probabilities, of shape (categories, points)."""
    theta, result = np.atleast_1d(theta), {}
    for name, rows in table.groupby("item", sort=False):
        logits = rows.discrimination.iloc[0] * (theta - rows.difficulty.to_numpy()[:, None])
        if rows.model.iloc[0] == "grm" or len(rows) == 1:
            c = rows.guessing.iloc[0] if "guessing" in rows else 0
            result[name] = -np.diff(c + (1 - c) * expit(logits), axis=0, prepend=1, append=0)
        else:
            result[name] = softmax(np.vstack([0 * theta, logits.cumsum(0)]), axis=0)
    return result


def expected_total(table, theta):
    return sum(np.arange(len(p)) @ p for p in curves(table, theta).values())


def answers(rng, table, theta):
    """Simulated scores, one row per ability."""
    scores = {
        name: (rng.random(len(theta)) > p.cumsum(0)[:-1]).sum(0) for name, p in curves(table, theta).items()
    }
    return pd.DataFrame(scores)
