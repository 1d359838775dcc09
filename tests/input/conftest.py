import numpy as np
import pandas as pd
import pytest
from clean_data import long_form
from saved_files import SAVERS, spec_text

import bayes_rt as brt
from bayes_rt.cli.arguments import main
from bayes_rt.cli.building import build_model, read_data
from bayes_rt.cli.schema import read_spec

ITEMS = ["Q2", "Q10", "Q3", "Q4", "Q5", "Q6"]


@pytest.fixture
def wide():
    """A simulated test scored 0 to 2, with times in seconds in another order than the scores."""
    rng = np.random.default_rng(1)
    scores = np.digitize(1.5 * rng.normal(size=(120, 1)) + rng.logistic(size=(120, 6)), [-1, 1])
    frame = pd.DataFrame(scores.astype(float), columns=[f"{item}_score" for item in ITEMS])
    frame[[f"{item}_rt" for item in reversed(ITEMS)]] = rng.lognormal(2.5, 0.3, (120, 6)).round(2)
    frame.loc[5, "Q3_score"] = frame.loc[6, "Q4_rt"] = np.nan
    frame.insert(0, "id", [f"{7 * n % 500:03}" for n in range(120)])
    return frame


@pytest.fixture
def trials():
    rng = np.random.default_rng(1)
    frame = brt.latin_square(subjects=8, items=12, conditions={"kind": ["near", "far"]}).frame
    return frame.astype({"kind": "str"}).assign(
        subj=frame["subj"].map("{:03}".format),
        load=rng.normal(size=96).round(2),
        rt=rng.lognormal(6, 0.3, 96).round(1),
        acc=rng.binomial(1, 0.9, 96),
    )


@pytest.fixture
def through_command(tmp_path, capsys):
    """Save a frame, and check a spec of it. Returns the spec's model, or raises the command's complaint."""

    def build(frame, data, model, saved="German Excel"):
        path, reading = SAVERS[saved](frame, tmp_path / "data")
        spec = tmp_path / "spec.toml"
        spec.write_bytes(spec_text(data={"file": path.name, **data, **reading}, model=model))
        status = main(["fit", str(spec), "--check"])
        if status:
            assert status == 2
            raise ValueError(capsys.readouterr().err)
        return build_model(read_spec(spec), read_data(read_spec(spec)))

    return build


@pytest.fixture(params=["wide", "long", "wide file", "long file"])
def build_test(request, through_command):
    """The model of a wide frame, by way of each reader: in Python, or from a file on the command line."""

    def build(frame, builder="hm", saved="German Excel", **options):
        if request.param.startswith("wide"):
            reader, columns = brt.Responses.from_wide, {"scores": "Q*_score", "times": "Q*_rt"}
        else:
            reader, columns = brt.Responses.from_long, {"item": "item", "score": "y", "time": "rt"}
            frame = long_form(frame)
        options = {"person": "id", "time_unit": "s", **columns, **options}
        options = {key: value for key, value in options.items() if value is not None}
        if request.param.endswith("file"):
            return through_command(frame, options, {"name": builder}, saved)
        return getattr(brt, builder)(reader(frame, **options))

    return build


@pytest.fixture(params=["mixed_model", "guessing_mixture", "mixed_model file", "guessing_mixture file"])
def build_trials(request, through_command):
    """The model of a frame of trials, by each builder: in Python, or from a file on the command line."""
    name = request.param.split()[0]

    def build(frame, saved="German Excel", terms="kind + load + (1|subj)", **options):
        model = (
            {"formula": f"rt ~ {terms}"} if name == "mixed_model" else {"engaged": terms, "correct": "acc"}
        )
        options = {key: value for key, value in ({"time_unit": "ms"} | options).items() if value is not None}
        if request.param.endswith("file"):
            return through_command(frame, options, {"name": name, **model}, saved)
        return getattr(brt, name)(trials=frame, **model, **options)

    return build
