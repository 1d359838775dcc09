"""Scores and fit statistics at the parameters of TAM and mirt."""

import json

import numpy as np
import pandas as pd
import pytest
from item_oracle import table_of

import bayes_rt as brt


def read(folder, name, **options):
    reference = json.loads((folder / f"{name}.json").read_text())
    model = name.split("_")[1]
    items = [
        {
            "item": item["item"],
            "model": model,
            "a": item.get("slope", 1),
            "b": item.get("b", item.get("delta")),
        }
        for item in reference["items"]
    ]
    frame = brt.read_table(folder / reference["data"])
    return (
        reference,
        table_of(items),
        brt.Responses.from_wide(frame, scores=[i["item"] for i in items], **options),
    )


def test_pcm_scores_and_item_fit_equal_tam(reference_data):
    tam, table, data = read(reference_data, "timss_pcm")
    sd = tam["ability_variance"] ** 0.5
    scores = brt.person_scores(table, data, ability_sd=sd)
    first = pd.DataFrame(tam["persons_first20"])
    np.testing.assert_allclose(
        scores[["ability", "ability_sd", "wle", "wle_se"]][:20],
        first[["eap", "eap_sd", "wle", "wle_se"]],
        atol=1e-5,
    )
    expected = {"ability": tam["eap_reliability"], "wle": tam["wle_reliability"]}
    assert scores.attrs["reliability"] == pytest.approx(expected, abs=1e-5)
    assert brt.reliability(table, data, ability_sd=sd).to_dict() == pytest.approx(expected, abs=1e-5)
    assert scores.flag.value_counts().to_dict() == {
        "": 1536,
        "perfect score": 180,
        "lowest possible score": 53,
    }
    assert brt.log_likelihood(table, data, ability_sd=sd).sum() == pytest.approx(tam["loglik"], abs=1e-4)
    names = ["infit", "outfit", "infit_t", "outfit_t", "infit_at_wle", "outfit_at_wle"]
    fit = brt.item_fit(table, data, ability_sd=sd)
    np.testing.assert_allclose(fit[names], pd.DataFrame(tam["items"])[names], atol=1e-4)


def test_log_likelihood_by_country_equals_tam(reference_data):
    tam, table, data = read(reference_data, "timss_pcm_by_country", group="IDCNTRY")
    means = {group["IDCNTRY"]: group["mean"] for group in tam["groups"]}
    sds = {group["IDCNTRY"]: group["variance"] ** 0.5 for group in tam["groups"]}
    ours = brt.log_likelihood(table, data, ability_mean=means, ability_sd=sds)
    assert ours.sum() == pytest.approx(tam["loglik"], abs=1e-4)


@pytest.mark.parametrize("name", ["timss_gpcm", "science_grm"])
def test_scores_and_q3_equal_mirt(reference_data, name):
    mirt, table, data = read(reference_data, name)
    scores = brt.person_scores(table, data)
    first = pd.DataFrame(mirt["persons_first20"])
    np.testing.assert_allclose(scores[["ability", "ability_sd"]][:20], first[["eap", "eap_sd"]], atol=1e-5)
    # mirt divides the variance of the EAPs by N - 1.
    odds = mirt["eap_reliability"] / (1 - mirt["eap_reliability"]) * (1 - 1 / len(scores))
    assert brt.reliability(scores)["ability"] == pytest.approx(odds / (1 + odds), abs=1e-5)
    assert brt.log_likelihood(table, data).sum() == pytest.approx(mirt["loglik"], abs=1e-4)
    q3 = np.array(mirt["Q3"])[np.triu_indices(len(data.items), 1)]
    pairs = brt.local_dependence(table, data)
    np.testing.assert_allclose(pairs[["q3", "q3_adjusted"]].T, [q3, q3 - q3.mean()], atol=1e-5)


def test_the_parts_of_one_timss_task_are_the_most_dependent(reference_data):
    _, table, data = read(reference_data, "timss_pcm")
    top = brt.local_dependence(table, data, ability_sd=1.76).nlargest(2, "z")
    assert top.flag.all()
    assert top.item_1.str.startswith("M032760").all() and top.item_2.str.startswith("M032760").all()
