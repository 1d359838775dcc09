"""The examples of the README and the manual run as they stand, at smaller sizes, and the site builds."""

import html
import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pytensor import configdefaults

import bayes_rt as brt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*.md"))]
BLOCK = re.compile(r"(?ms)^```python\n(.*?)^```$")
EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]

FEW = {"n_simulations": 10, "cores": 1}
SMALLER = {
    "sample": {"draws": 200, "max_draws": 200, "chains": 2, "cores": 1},
    "prior_check": {"n_simulations": 100},
    "posterior_check": {"n_simulations": 100},
    "compare": {"max_refits": 0, "cores": 1},
    **dict.fromkeys(["calibrate", "calibrate_bayes_factor", "recovery"], FEW),
    **dict.fromkeys(["plan_sample_size", "plan_sequential", "plan_precision"], FEW | {"n_simulations": 3}),
}


def shrunk(function, settings):
    def call(*arguments, **options):
        bound = inspect.signature(function).bind(*arguments, **options)
        bound.arguments.update(settings)
        return function(*bound.args, **bound.kwargs)

    return call


# So few draws cannot reach the effective sample size that the verdict asks for.
@pytest.mark.filterwarnings("ignore::bayes_rt.ConvergenceWarning")
@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for name, settings in SMALLER.items():
        monkeypatch.setattr(brt, name, shrunk(getattr(brt, name), settings))
    # A real cluster is tested with the replication loop.
    monkeypatch.setattr("dask.distributed.Client", lambda: ThreadPoolExecutor(1))
    text = page.read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Padding makes a traceback point at the page's own line.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), names)
    assert capfd.readouterr().err == ""


def test_a_machine_without_a_compiler_hears_nothing_of_it(monkeypatch, caplog):
    # PyTensor complains on Windows alone, when it looks for g++ on import.
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(configdefaults, "call_subprocess_Popen", lambda command: 1)
        assert configdefaults._get_cxx_default() == ""
        assert not caplog.records
        patch.setattr(configdefaults._logger, "filters", [])
        configdefaults._get_cxx_default()
    assert "g++" in caplog.text


def test_the_readme_links_to_files_that_exist_and_to_every_page():
    targets = re.findall(r"\]\(([^)#]+)", PAGES[0].read_text(encoding="utf-8"))
    linked = {ROOT / target for target in targets}
    assert not [path for path in linked if not path.exists()]
    assert set(PAGES[1:]) - linked == {ROOT / "docs/api.md"}


def test_the_site_builds_with_the_cards_and_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert "van der Linden" in (tmp_path / "models/hm.html").read_text(encoding="utf-8")
    reference = html.unescape((tmp_path / "api.html").read_text(encoding="utf-8"))
    assert set(brt.__all__) <= set(re.findall(r'<h3 id="bayes_rt[\w.]*\.(\w+)"', reference))
    assert "draws, chains" in reference
    # The score models share the text of their arguments, which joins their docstrings on import.
    assert reference.count("whose items are held at its values") == 4
