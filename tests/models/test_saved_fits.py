"""Fits that release 0.2.0 saved give the tables that it gave. Their data are simulated."""

import json
from pathlib import Path

import numpy as np
import pytest

import bayes_rt as brt

FIXTURES = Path(__file__).parents[1] / "fixtures"
# The first rows of each table's numbers.
TABLES = json.loads((FIXTURES / "format_1_tables.json").read_text())


@pytest.mark.parametrize("model", TABLES)
def test_a_saved_fit_gives_the_same_tables(model):
    fit = brt.load(FIXTURES / f"format_1_{model}.nc")
    for function, stored in TABLES[model].items():
        table = getattr(brt, function)(fit, **({"random_seed": 1} if function == "group_effects" else {}))
        rows = table.loc[stored["index"]] if function == "population_table" else table.head(8)
        np.testing.assert_allclose(
            rows[stored["columns"]].to_numpy(float),
            np.array(stored["data"], float).reshape(len(rows), len(stored["columns"])),
            rtol=1e-6,
            atol=1e-6,
            err_msg=function,
        )
