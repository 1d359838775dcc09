"""The commands that take saved fits and item tables give what the library gives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.cli.arguments import main

SPEC = '[data]\nfile = "answers.csv"\nperson = "id"\nscores = "q*"\nkey = "ABCABC"\n[model]\nname = "{}"\n'
NEW = "id,q1,q2,q3\n007,A,B,C\n008,b,A,\n"
BANK = pd.DataFrame({"item": list("abcd"), "model": "2pl", "discrimination": 1, "difficulty": [-1, 0, 1, 2]})


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    """Two fits of simulated multiple-choice answers whose slopes differ, so that the PCM misfits."""
    folder, rng = tmp_path_factory.mktemp("fits"), np.random.default_rng(1)
    right = rng.normal(size=(800, 1)) * [3, 3, 3, 0.5, 0.5, 0.5] + rng.logistic(size=(800, 6)) > 0
    answers = pd.DataFrame(
        np.where(right, list("ABCABC"), list("BCABCA")), columns=[f"q{j}" for j in range(1, 7)]
    )
    answers.rename_axis("id").to_csv(folder / "answers.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "bayes_rt.report.writing.write_report", lambda fit, path, **_: path.write_text("report")
        )
        for name in ("pcm", "gpcm"):
            (folder / "spec.toml").write_text(SPEC.format(name))
            options = ["--out", str(folder / name), "--seed", "1", "--cores", "1"]
            assert main(["fit", str(folder / "spec.toml"), *options]) == 0
    return folder


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        found, said = main(list(map(str, arguments))), capsys.readouterr()
        assert found == status, said.err
        return said.out + said.err

    return run


def test_a_failed_posterior_check_is_part_of_the_verdict(fits):
    verdicts = {
        name: json.loads((fits / name / "run.json").read_text())["verdict"] for name in ("pcm", "gpcm")
    }
    assert "but the posterior check FAILED" in verdicts["pcm"] and "FAILED" not in verdicts["gpcm"]


def test_score_reads_new_persons_as_the_fit_read_its_own(fits, command):
    Path("new.csv").write_text(NEW)
    assert "Scored 2 persons" in command("score", fits / "gpcm", "new.csv", "--plausible-values", 2)
    scores = brt.read_table("out/score/persons.csv")
    expected = brt.person_scores(brt.load(fits / "gpcm/fit.nc"), brt.read_table("new.csv"))
    assert scores["id"].tolist() == ["007", "008"] and "ability_pv2" in scores
    assert scores["flag"].tolist() == ["perfect score", "lowest possible score"]
    np.testing.assert_allclose(scores["ability"], expected["ability"])


def test_score_takes_an_item_table_with_a_file_or_a_spec(command):
    BANK.to_csv("bank.csv", index=False)
    Path("scored.csv").write_text("id,a,b\nx,1,0\ny,1,1\n")
    Path("raw.csv").write_text("id,a,b\nx,T,T\ny,T,F\n")
    Path("raw.toml").write_text('[data]\nfile = "raw.csv"\nperson = "id"\nscores = ["a", "b"]\nkey = "TF"')
    expected = brt.person_scores(BANK, pd.DataFrame({"a": [1, 1], "b": [0, 1]}))
    for data in (["scored.csv", "--person", "id"], ["raw.toml"]):
        command("score", "bank.csv", *data, "--overwrite")
        scores = brt.read_table("out/score/persons.csv")
        assert scores["id"].tolist() == ["x", "y"]
        np.testing.assert_allclose(scores["ability"], expected["ability"])
    assert "There is no file" in command("score", "absent.nc", "scored.csv", status=2)


def test_compare_ranks_fits_by_their_folders(fits, command):
    command("compare", fits / "pcm", fits / "gpcm/fit.nc", "--max-refits", 0)
    table = brt.read_table("out/compare/comparison.csv")
    assert table["fit"].tolist() == ["gpcm", "pcm"] and table["elpd_diff"][1] < -10
    assert "each once" in command("compare", fits / "pcm", fits / "pcm/fit.nc", status=2)


def test_link_finds_the_constants_and_converts_scores(command):
    BANK.to_csv("old.csv", index=False)
    BANK.assign(discrimination=2, difficulty=(BANK["difficulty"] - 0.5) / 2).to_csv("new.csv", index=False)
    assert "Excluded: 'd'" in command("link", "new.csv", "old.csv", "--exclude", "d")
    np.testing.assert_allclose(brt.read_table("out/link/link.csv")["mean"], [2, 0.5], atol=1e-4)
    np.testing.assert_allclose(
        brt.read_table("out/link/items.csv")["difficulty"], BANK["difficulty"], atol=1e-4
    )
    np.testing.assert_allclose(brt.read_table("out/link/conversion.csv")["equated"], range(5), atol=1e-3)


def test_link_puts_a_fits_persons_on_the_reference_scale(fits, command):
    items = brt.item_table(brt.load(fits / "pcm/fit.nc"))[["item", "model", "step", "difficulty"]]
    items.assign(difficulty=items["difficulty"] + 1).to_csv("old.csv", index=False)
    command("link", fits / "pcm", "old.csv", "--method", "mean_mean")
    before, after = (brt.read_table(Path(folder, "persons.csv")) for folder in (fits / "pcm", "out/link"))
    np.testing.assert_allclose(after["ability"] - before["ability"], 1, atol=0.01)
