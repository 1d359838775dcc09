"""A tape gives the value and the gradient that PyTensor gives."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from bayes_rt.backend import tape
from bayes_rt.backend.graph_density import GraphDensity
from bayes_rt.backend.interpreter import Instruction, run_tape
from bayes_rt.backend.kernels import evaluate
from bayes_rt.backend.numpy_program import Program, checking_step
from bayes_rt.workflow.sampling.fits import posterior_of

MATRIX, REPEATED = np.arange(12.0).reshape(3, 4) / 7, np.array([0, 2, 2, 1, 2])
GRAPHS = {
    "arithmetic": lambda x: (2 - x) / (3 + x**2) * -x + 1 / x + abs(x) ** x + 2.0**x + (x**2 + 1) ** -1.5,
    "logarithms": lambda x: pt.log(abs(x)) * pt.log1p(pt.exp(x) + x**2) + pt.expm1(x) + pt.log1mexp(-abs(x)),
    "logistic": lambda x: pt.softplus(x) * pt.sigmoid(x) + pt.tanh(x) + pt.log(1 - pt.sigmoid(x)),
    "special": lambda x: pt.erf(x) * pt.erfc(x) + pt.erfcx(x) + pt.gammaln(x) + pt.sin(x) * pt.cos(2 * x),
    "roots": lambda x: pt.sqrt(x**2 + 1) * pt.sign(x),
    "comparisons": lambda x: x * (x > 0) + x**2 * ((x <= 0.5) & ~(x < -1) | pt.eq(x, x[0])) + (x >= x[1]),
    "bounds": lambda x: pt.maximum(x, 0.2) * pt.minimum(x, x[::-1]) + pt.clip(x, -0.4, x[0, 0] ** 2),
    "a switch on data": lambda x: pt.switch(MATRIX > 0.8, x**2, 3.0),
    "sums": lambda x: x.sum(0) ** 2 + x.sum(1, keepdims=True) * x.mean(),
    "other reductions": lambda x: x.max(0) * x.min() + x.prod(1)[:, None] + (x > 0).all(0) + (x > 0).any(0),
    "running sums": lambda x: pt.cumsum(x, 1) * pt.cumprod(x, 0),
    "softmax": lambda x: pt.special.log_softmax(x, axis=0) * pt.special.softmax(x, axis=1) + pt.logsumexp(x),
    "products": lambda x: (x @ x.T) @ MATRIX + MATRIX[0] @ x[1] + (x @ MATRIX[2])[:, None],
    "batched products": lambda x: x.reshape((2, 3, 2)) @ x.reshape((2, 2, 3)),
    "indexing": lambda x: x[REPEATED, 1:] * x.T[::-2, 0][0] + x[MATRIX > 1].sum() + pt.diagonal(x),
    "joining": lambda x: pt.concatenate([x[0], np.ones(2), pt.stack([x[1, 1], 2.0]), x[0, :0]]) ** 3,
    "repeating": lambda x: (
        pt.repeat(x, 2, axis=0) * pt.tile(x, (2, 1)) + pt.full((6, 4), x[0, 0]) * x.shape[1]
    ),
    "setting": lambda x: x[1:, 0].set(x[0, :2] ** 2)[REPEATED[:2]].set(x[2]) * x,
    "adding": lambda x: x[REPEATED].inc(x[0] ** 2)[:, 1].inc(2.0) * pt.zeros(4)[REPEATED].inc(x[1, 1]),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_each_operation(name):
    x = pt.dmatrix()
    result = GRAPHS[name](x)
    total = (result.ravel() * pt.cos(pt.arange(result.size))).sum()
    density = GraphDensity(total, [x]).bind([(3, 4)], {})
    assert density.address == run_tape.address
    expected = Program([total, pt.grad(total, x)], step=checking_step)
    for point in np.random.default_rng(1).normal(size=(5, 3, 4)):
        (value,), (gradient,) = density.at(point.reshape(1, -1))
        wanted = expected({x: point})
        assert value == pytest.approx(wanted[0], rel=1e-11, abs=1e-11)
        np.testing.assert_allclose(gradient, wanted[1].ravel(), rtol=1e-10, atol=1e-10)
        assert Program([total])({x: point})[0] == pytest.approx(wanted[0], rel=1e-12, abs=1e-12)


FUNCTIONS = {
    Instruction.EXP: np.exp,
    Instruction.LOG: np.log,
    Instruction.LOG1P: np.log1p,
    Instruction.SOFTPLUS: lambda x: np.logaddexp(0, x),
    Instruction.SIGMOID: special.expit,
    Instruction.ERFCX: lambda x: special.erfcx(x) if x > -25 else None,
    Instruction.DIGAMMA: lambda x: special.digamma(x) if x > 2 or 0 < x < 1 else None,
}


@given(
    st.floats(-699, 699, allow_subnormal=False)
    | st.floats(710, 1e300)
    | st.sampled_from([0.0, -1.0, 1e-20, -1e-20, 25.0, np.inf, -np.inf, np.nan])
)
def test_elementary_functions_over_their_whole_range(x):
    for instruction, function in FUNCTIONS.items():
        recording = tape.Tape(1)
        result = recording.apply(instruction, tape.Traced(recording, np.array(0)))
        with np.errstate(all="ignore"):
            wanted = function(x)
        if wanted is not None:
            value = evaluate(run_tape.address, np.array([x]), recording.packed(result))[0]
            assert value == pytest.approx(wanted, rel=1e-12, abs=1e-300, nan_ok=True), instruction


def test_a_branch_that_is_not_taken_leaves_the_gradient_finite():
    x = pt.dvector()
    density = GraphDensity(pt.switch(x > 0, pt.sqrt(x), x).sum(), [x]).bind([(2,)], {})
    np.testing.assert_allclose(density.at(np.array([[4.0, -1.0]]))[1], [[0.25, 1.0]])


def test_a_failed_check_of_parameters_gives_zero_density():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Normal("sigma"), observed=[0.5])
    posterior = posterior_of(model)
    assert posterior(np.array([-1.0]))[0] == -np.inf
    assert posterior(np.array([1.0]))[0] == pytest.approx(-np.log(2 * np.pi) - 0.625)
