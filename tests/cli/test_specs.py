import inspect
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.cli.building import build_model, make_design, read_data, simulated_data
from bayes_rt.cli.schema import DESIGNS, FUNCTIONS, MODELS, TRIAL_READING, read_spec
from bayes_rt.cli.signatures import keys_of
from bayes_rt.models.builders import BUILDERS
from bayes_rt.models.recipe import recipe_of

DATA = '[data]\nfile = "scores.csv"\nscores = "Q*"\n'
SPEC = DATA + '[model]\nname = "pcm"\n'
DESIGN = '[design]\nname = "persons_by_items"\npersons = 30\nitems = 3\n[model]\nname = "pcm"\n'


@pytest.fixture(autouse=True)
def scores(tmp_path):
    (tmp_path / "scores.csv").write_text("id,school,Q1,Q2\na,n,0,0\nb,s,1,0\nc,n,1,1\nd,s,0,1\n")


def model_of(path):
    spec = read_spec(path)
    return build_model(spec, read_data(spec))


def test_the_schema_names_the_real_functions_and_arguments():
    arguments = {name: set(inspect.signature(builder).parameters) for name, builder in BUILDERS.items()}
    # A response function is Python, which a spec cannot hold.
    kinds = {
        name: "trials" if "trials" in keys else "test"
        for name, keys in arguments.items()
        if "response" not in keys
    }
    assert kinds == MODELS
    assert set(TRIAL_READING) <= set().union(*(arguments[name] for name in kinds if kinds[name] == "trials"))
    for name, kind in DESIGNS.items():
        assert ("persons" in keys_of(name)) == (kind == "test")
    for functions in FUNCTIONS.values():
        for name, keys in functions.items():
            assert set(keys) <= set(keys_of(name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPEC + "[prior]\n", "Did you mean 'priors'"),
        (SPEC.replace("scores =", "scoers ="), "Did you mean 'scores'"),
        (SPEC.replace('"pcm"', '"pmc"'), "Did you mean 'pcm'"),
        (SPEC + "covariate = 'school'", "Did you mean 'covariates'"),
        (SPEC + "[sample]\ndarws = 100", "Did you mean 'draws'"),
        (SPEC + "[calibrate]\nn_simulation = 9", "Did you mean 'n_simulations'"),
        (SPEC + "[priors]\ndificulty = 0", "Did you mean 'difficulty'"),
        (SPEC + "[priors]\ndifficulty = { distribution = 'Norml' }", "Did you mean 'Normal'"),
        (SPEC + "[priors]\ndifficulty = 'Normal(0, 1)'", "The prior of difficulty"),
        (SPEC + "time_limit = 30", "belongs in [data]"),
        (SPEC + "contrasts = { school = 's' }", "there are none"),
        (SPEC + "[sample]\ndraws = '100'", "takes a whole number"),
        (SPEC.replace("[model]", "check_times = 'false'\n[model]"), "takes true or false"),
        (SPEC.replace("[model]", "check_times = False\n[model]"), "true, false"),
        (SPEC.replace("[model]", "time_limit = 2,5\n[model]"), "decimals as 0.5"),
        (SPEC.replace('"pcm"', "pcm"), "Text needs straight"),
        (SPEC.replace('"pcm"', "\u201cpcm\u201d"), "line 5"),
        (SPEC.replace("scores.csv", r"C:\Users\scores.csv"), "backslash"),
        (SPEC.replace("scores.csv", r"data\test.csv"), "backslash"),
        (SPEC.replace("scores.csv", "absent.csv"), "there is no file"),
        (SPEC.replace('scores = "Q*"\n', ""), "[data] needs 'scores'"),
        ("draws = 5\n" + SPEC, "below a heading"),
        (DATA, "needs [model]"),
        ("", "needs [model]"),
        (DATA + DESIGN, "not both"),
        (SPEC + "[simulate]", "works on a [design]"),
        (DESIGN, "Add [simulate]"),
        (DESIGN.replace("persons_by_items", "latin_square"), "takes the design persons_by_items"),
        (DESIGN + "[simulate]\nparameters = { abilty_sd = 1 }", "Did you mean 'ability_sd'"),
        (bytes(range(256)) * 4, "not a text file"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "binary",
)
def test_a_faulty_spec_gets_one_message_that_names_the_cause(run, tmp_path, text, message):
    result = run("fit", text)
    assert (result.status, result.out) == (2, "")
    assert message in result.err and result.err.count("bayes-rt:") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_spec_saved_by_windows_reads_like_any_other(tmp_path, encoding):
    (tmp_path / "Prüfung").mkdir()
    shutil.move(tmp_path / "scores.csv", tmp_path / "Prüfung")
    text = SPEC.replace('"scores.csv"', r"'Prüfung\scores.csv'").replace("\n", "\r\n")
    (tmp_path / "spec.toml").write_bytes(text.encode(encoding))
    assert read_data(read_spec(tmp_path / "spec.toml")).scores.tolist() == [[0, 0], [1, 0], [1, 1], [0, 1]]


def test_a_formula_runs_no_code(run, tmp_path):
    formula = "Q1 ~ I(open('made', 'w').write('x'))"
    spec = '[data]\nfile = "scores.csv"\n[model]\nname = "mixed_model"\nfamily = "normal"\n'
    spec += f'formula = "{formula}"'
    assert run("fit", spec, "--check").status == 2
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("arguments", "absent", "said"),
    [
        (["--help"], "numpy", "calibrate"),
        (["--version"], "numpy", brt.__version__),
        (["fit", "spec.toml"], "pymc", "'Q*x'"),
    ],
)
def test_help_and_faulty_data_answer_before_any_slow_import(tmp_path, arguments, absent, said):
    (tmp_path / "spec.toml").write_text(SPEC.replace("Q*", "Q*x"))
    command = [sys.executable, "-X", "importtime", "-m", "bayes_rt", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    imported = re.findall(r"(?m)^import time:.*\| +(\S+)$", result.stderr)
    assert "bayes_rt.cli" in imported and absent not in imported
    assert said in result.stdout + result.stderr


def test_long_files_covariates_fixed_items_and_priors_reach_the_model(tmp_path):
    wide = pd.read_csv(tmp_path / "scores.csv")
    wide.melt(["id", "school"], var_name="q", value_name="y").to_csv(
        tmp_path / "long.csv", sep=";", index=False
    )
    (tmp_path / "bank.csv").write_text("item,model,difficulty\nQ1,rasch,0.25\n")
    (tmp_path / "spec.toml").write_text(
        '[data]\nfile = "long.csv"\nseparator = ";"\nperson = "id"\nitem = "q"\nscore = "y"\n'
        '[model]\nname = "pcm"\ncovariates = ["school"]\ncontrasts.school = "s"\nfixed_items = "bank.csv"\n'
        '[priors]\nability_sd = 1.5\ndifficulty = { distribution = "Normal", mu = 0, sigma = 3 }\n'
    )
    record = recipe_of(model_of(tmp_path / "spec.toml")).record
    assert record.data.scores.tolist() == wide[["Q1", "Q2"]].to_numpy().tolist()
    assert record.covariates.names == ("school[n]",)
    assert record.options["fixed_items"]["difficulty"] == [0.25]
    assert (record.priors["ability_sd"], record.priors["difficulty"]) == (
        1.5,
        brt.Prior("Normal", mu=0, sigma=3),
    )


@pytest.mark.parametrize("name", [name for name in BUILDERS if name in MODELS])
def test_each_shipped_spec_simulates_and_builds(run, models, name):
    result = run("fit", models / f"{name}.toml", "--check")
    assert (result.status, result.err) == (0, "")
    assert "These data are simulated" in result.out and f"Priors of {name}" in result.out
    assert run("calibrate", models / f"{name}.toml", "--check").status == 0


def test_simulated_data_are_those_of_simulate_and_read_back_by_the_advised_patterns(models):
    spec = read_spec(models / "hm.toml")
    data = simulated_data(spec)[0]
    design = brt.persons_by_items(persons=200, items=10, time_unit="s", time_limit=60)
    frame = brt.simulate(brt.hm(design), **spec.table("simulate"))
    read = brt.Responses.from_wide(frame, scores="item*", times="item*_time", time_unit="s", time_limit=60)
    assert (read.scores == data.scores).all() and (read.times == data.times).all()
    assert data.time_limit == 60 and (data.times == 60).any()


def test_a_plan_varies_subjects_items_or_both(run, models):
    spec = read_spec(models / "plan.toml")
    sizes = [40, {"subjects": 10, "items": 4}]
    assert [make_design(spec, size).frame[["subj", "item"]].max().tolist() for size in sizes] == [
        [40, 16],
        [10, 4],
    ]
    assert run("plan", models / "plan.toml", "--check").status == 0
    text = (models / "plan.toml").read_text()
    for wrong, message in [
        ("[{ subjcts = 4 }]", "mean 'subjects'"),
        ("[{ items = 4 }]", "needs 'subjects'"),
        ("[4.5]", "whole numbers"),
    ]:
        result = run("plan", text.replace("[40, 80, 160, 320]", wrong))
        assert result.status == 2 and message in result.err


@pytest.fixture
def documented(models, reference_data, tmp_path):
    """The manual's specs, by the file that each reads."""
    blocks = re.findall(r"(?s)```toml\n(.*?)```", (models.parent / "docs/command-line.md").read_text())
    specs = {re.search(r'file = "(.*)"', block)[1]: block for block in blocks}
    for name in specs:
        shutil.copy(reference_data / name, tmp_path)
    return specs


@pytest.mark.parametrize(
    ("file", "said"),
    [("chess.csv", "792 censored at 30"), ("gibsonwu.csv", "obj-ext = +0.5"), ("dots.csv", "56,097 trials")],
)
def test_the_manuals_specs_read_the_published_files(run, documented, file, said):
    result = run("fit", documented[file], "--check")
    assert (result.status, result.err) == (0, "") and said in result.out


def test_chess_stops_on_its_undeclared_codes_and_limit(run, documented):
    result = run("fit", re.sub(r"(?m)^(missing_|time_limit).*", "", documented["chess.csv"]))
    assert result.status == 2 and "math.inf" not in result.err
    assert all(
        word in result.err for word in ("missing_scores", "missing_times", "time_limit", "10000", "30")
    )


TEST = '[design]\nname = "persons_by_items"\npersons = 60\nitems = 4\n'
TRIALS = '[design]\nname = "latin_square"\nsubjects = 8\nitems = 8\nconditions.x = [-0.5, 0.5]\n'
TIMED = TEST + 'time_unit = "s"\n'


@pytest.mark.parametrize(
    ("design", "model", "prior"),
    [
        (TEST, 'name = "gpcm"\nguessing = true', "guessing"),
        (TEST + "groups = 2\n", 'name = "pcm"\nsplit_items = ["item1"]', "difficulty"),
        (TEST + "raters = 3\ncategories = 3\n", 'name = "grm"', "severity"),
        (TEST, 'name = "pcm"\nscales = { a = ["item1", "item2"], b = ["item3", "item4"] }', "scale_corr"),
        (TIMED + "time_limit = { item1 = 18 }\n", 'name = "hm"\ntimes = "by_score"', "time_sd"),
        (TIMED, 'name = "hm"\nrapid_guessing = true', "guess"),
        (TRIALS, 'name = "mixed_model"\nformula = "acc ~ x + (1|subj)"\nfamily = "bernoulli"', "x"),
        (
            TRIALS,
            'name = "mixed_model"\nformula = "rt ~ x"\nfamily = "shifted_lognormal"\nsigma = "x"\n'
            'time_unit = "ms"\ntime_limit = 2000',
            "shift",
        ),
    ],
    ids=["3PL", "split", "raters", "scales", "by score", "rapid", "bernoulli", "shifted"],
)
def test_the_builders_options_work_from_a_spec(run, design, model, prior):
    result = run("fit", f"{design}[model]\n{model}\n[simulate]\nrandom_seed = 1\n", "--check")
    assert result.status == 0, result.err
    assert prior in result.out.split("Priors of")[1]
