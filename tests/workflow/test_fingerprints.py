"""A checkpoint's key changes with all that can change a result, and with nothing else."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.sparse
import pytest
from scipy import sparse

import bayes_rt as brt
from bayes_rt.workflow.studies.fingerprints import fingerprint, source_files


def test_the_source_digest_covers_every_layer_that_computes():
    package = Path(brt.__file__).parent
    left_out = set(package.rglob("*.py")) - set(source_files())
    assert {path.relative_to(package).parts[0] for path in left_out} == {"report", "cli"}


def regression(weight=1.0):
    with pm.Model() as model:
        matrix = pytensor.shared(sparse.csr_matrix(np.diag([1.0, weight])))
        beta = pm.Normal("beta", shape=(2, 1))
        pm.Normal("y", pytensor.sparse.structured_dot(matrix, beta), observed=np.zeros((2, 1)))
    return model


def timed(limit=30.0):
    return brt.hm(brt.persons_by_items(persons=20, items=3, time_unit="s", time_limit=limit))


def long_frame(middle=0):
    return pd.DataFrame({"x": [0] * 500 + [middle] + [0] * 500})


@pytest.mark.parametrize(
    ("make", "change"),
    [(regression, {"weight": 2.0}), (timed, {"limit": 31.0}), (long_frame, {"middle": 1})],
)
def test_equal_inputs_share_a_key_and_a_small_change_has_its_own(make, change):
    assert fingerprint(make()) == fingerprint(make()) != fingerprint(make(**change))


def test_an_edit_to_imported_code_changes_the_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(scale):
        (tmp_path / "my_noise.py").write_text(
            f"def random(mu, rng, size): return rng.normal(mu, {scale}, size)\n"
            "def logp(value, mu): return -0.5 * (value - mu) ** 2\n"
        )
        monkeypatch.delitem(sys.modules, "my_noise", raising=False)
        noise = importlib.import_module("my_noise")
        with pm.Model() as model:
            pm.CustomDist("y", pm.Normal("mu"), random=noise.random, logp=noise.logp, observed=np.zeros(3))
        return fingerprint(model)

    assert key(1) == key(1) != key(2)
