"""A key covers all that can change a result, and a cache that fails costs a compilation."""

import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy import sparse

from bayes_rt.backend import cache_folder, graph_density, numba_graph, nutpie_chain, tape, threads
from bayes_rt.backend.code_cache import source_digest
from bayes_rt.backend.graph_density import GraphDensity
from bayes_rt.backend.graph_keys import digest
from bayes_rt.backend.interpreter import run_tape
from bayes_rt.backend.jit import CFunction, compiling_aside


def through_inner_graph(x, number):
    inner = x.type()
    return OpFromGraph([inner], [number * inner])(x)


def through_scan(x, number):
    return pytensor.scan(
        lambda new, old: number * old + new, sequences=[x], outputs_info=[np.float64(0)], return_updates=False
    )


def in_the_middle(number):
    values = np.ones(5000)
    values[2500] = number
    return values


GRAPHS = {
    "an inner graph": through_inner_graph,
    "a scan": through_scan,
    "a scan in an inner graph": lambda x, number: OpFromGraph([y := x.type()], [through_scan(y, number)])(x),
    "a vectorised scan": lambda x, number: pt.vectorize(lambda row: through_scan(row, number), "(n)->(n)")(
        x[None]
    ),
    "a sparse constant": lambda x, number: pytensor.sparse.dot(
        sparse.diags(in_the_middle(number)).tocsr(), x
    ),
    "a long constant": lambda x, number: x * in_the_middle(number),
    "a slice": lambda x, number: x[: int(10 * number)],
    "a cast": lambda x, number: x.astype("int64" if number < 0.5 else "int8").astype("float64"),
    "a factorisation": lambda x, number: pt.linalg.cholesky(pt.diag(x), lower=number < 0.5),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_share_a_key_only_if_they_are_equal(name):
    first, same, other = (
        digest([GRAPHS[name](x := pt.dvector(), number)], [x]) for number in (0.4, 0.4, 0.8)
    )
    assert None not in (first, other)
    assert first == same != other


def test_a_graph_with_unknown_parts_has_no_key():
    class Twice(Op):
        __props__ = ()

        def make_node(self, x):
            return Apply(self, [x], [x.type()])

        def perform(self, node, inputs, outputs):
            outputs[0][0] = 2 * inputs[0]

    x, y = pt.dvector(), pt.dvector()
    other_slope = OpFromGraph([y], [2 * y], pullback=lambda inputs, outputs, slopes: [3 * slopes[0]])
    for graph in (Twice()(x), OpFromGraph([y], [Twice()(y)])(x), other_slope(x), x * pytensor.shared(2.0)):
        assert digest([graph], [x]) is None


def test_what_a_tape_cannot_record_is_compiled_once_with_its_own_inner_graph(monkeypatch):
    def density(number, shift):
        x = pt.dvector()
        total = through_scan(x + pytensor.shared(shift), number)[-1]
        bound = GraphDensity(total, [x]).bind([(2,)], {})
        assert bound.address != run_tape.address
        return np.append(*bound.at(np.ones((1, 2))))

    np.testing.assert_allclose(density(0.4, 0.0), [1.4, 0.4, 1])
    np.testing.assert_allclose(density(0.8, 0.0), [1.8, 0.8, 1])
    # A new process has only the disk.
    monkeypatch.setattr(numba_graph, "_COMPILED", {})
    monkeypatch.setattr(numba_graph, "compile_graph", None)
    np.testing.assert_allclose(density(0.4, 1.0), [2.8, 0.4, 1])


def test_a_graph_too_large_for_a_tape_is_compiled(monkeypatch):
    monkeypatch.setattr(graph_density, "compile_density", lambda *graph: graph_density.evaluate_rows)
    x = pt.dvector()
    density = GraphDensity(pt.exp(x).sum(), [x])
    assert density.bind([(100,)], {}).address == run_tape.address
    assert density.bind([(tape.MAX_NUMBERS,)], {}).address == graph_density.evaluate_rows.address


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A function that writes a kernel of three files and loads it afresh, with the cache in `tmp_path`."""
    monkeypatch.setattr("bayes_rt.backend.code_cache.cache_folder", lambda: tmp_path / "cache")

    def load(constant=1.0, sign="+"):
        files = {
            "toy_constants": f"SHIFT = {constant}",
            "toy_callee": f"""
                import toy_constants as constants
                from bayes_rt.backend.kernels import loop
                @loop
                def shifted(x): return x {sign} constants.SHIFT""",
            "toy_kernel": """
                from toy_callee import shifted
                from bayes_rt.backend.kernels import kernel
                @kernel
                def doubled(x): return 2 * shifted(x)""",
        }
        source_digest.cache_clear()
        for name, source in files.items():
            (path := tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
            monkeypatch.setitem(sys.modules, name, module := type(sys)(name))
            module.__file__ = str(path)
            exec(compile(path.read_text(), path, "exec"), vars(module))
        return module.doubled(10.0), "compiled" if module.doubled.stats.cache_misses else "read"

    return load


def test_a_kernel_follows_its_callees_and_their_constants(package):
    results = [package(), package(), package(constant=2.0), package(sign="-"), package()]
    assert results == [(22, "compiled"), (22, "read"), (24, "compiled"), (18, "compiled"), (22, "read")]


def test_a_damaged_or_closed_cache_costs_a_compilation(package, tmp_path):
    package()
    (path,) = (tmp_path / "cache").iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:2000] + bytes(500) + whole[2500:]):
        path.write_bytes(damaged)
        assert [package(), package()] == [(22, "compiled"), (22, "read")]
    path.unlink()
    path.parent.rmdir()
    path.parent.touch()
    assert package() == (22, "compiled")


def test_pytensor_gets_a_temporary_folder_if_it_cannot_make_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTENSOR_FLAGS", flags := f"floatX=float64,base_compiledir={tmp_path}/file/cache")
    cache_folder.ensure_writable()
    assert os.environ["PYTENSOR_FLAGS"] == flags
    (tmp_path / "file").touch()
    code = "import bayes_rt as brt; print(brt.sample.__name__, brt.pcm.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "sample pcm\n"


def test_another_process_compiles_what_this_one_will_need(tmp_path, monkeypatch):
    monkeypatch.setattr("bayes_rt.backend.code_cache.cache_folder", lambda: tmp_path / "bayes_rt")
    monkeypatch.setattr("bayes_rt.backend.jit.usable_cores", lambda: 2)
    monkeypatch.setenv("PYTENSOR_FLAGS", f"base_compiledir={tmp_path}")
    known = nutpie_chain.copy_position._compiled
    fresh = CFunction(known._pyfunc, known._sig, {})
    assert fresh.needs_compiling
    with compiling_aside([fresh]):
        pass
    assert not fresh.needs_compiling


def test_a_density_reaches_a_worker_by_its_name():
    assert pickle.loads(pickle.dumps(run_tape)) is run_tape


def test_nutpie_takes_our_density_its_map_and_each_option():
    x = pt.dvector()
    density = GraphDensity(-0.5 * ((x - 3) ** 2).sum() / 4, [x]).bind([(2,)], {})
    affine, heard = (np.full(2, 3.0), 2 * np.eye(2, dtype=np.float32)), np.zeros(2, np.int64)
    options = {"num_tune": 50, "num_draws": 2000, "max_step_size": 0.9, "exact_normal_trajectory": True}
    options |= {"maxdepth": 2}
    nutpie_chain.prepare()
    z, statistics = nutpie_chain.run_chain(
        density.address, density.table, affine, np.ones(2), options, 1, heard
    )
    np.testing.assert_allclose(np.cov(z.T), np.eye(2), atol=0.12)
    np.testing.assert_allclose(statistics["lp"], -0.5 * (z**2).sum(1), atol=1e-9)
    assert statistics["n_steps"].max() == 3
    assert heard[0] == 2050
    assert statistics["acceptance_rate"].min() > 0.999


def test_the_cores_are_those_that_a_quota_allows(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda all_cores: 1)
    assert (threads.usable_cores(), threads.usable_cores(3)) == (1, 3)
