"""Item tables from mirt, and the population that a table carries."""

import io

import numpy as np
import pandas as pd
import pytest

from bayes_rt.data.tests.item_tables import read_item_table
from bayes_rt.measurement.items.bank import item_bank

# mirt 1.46's write.csv(coef(m, simplify=TRUE)$items) for itemtype 2PL, graded, gpcm, gpcm and 3PL,
# and its probtrace(m, 0.7).
MIRT = """"","a1","d","g","u","d1","d2","d3","ak0","ak1","ak2","d0","ak3"
"01",0.71524227,-1.35453085,0,1,NA,NA,NA,NA,NA,NA,NA,NA
"2.10",3.56096508,NA,NA,NA,5.42725195,1.75606695,-4.32745854,NA,NA,NA,NA,NA
"3",0.91895182,NA,NA,NA,1.23128596,0.15097988,NA,0,1,2,0,NA
"4",0.36328447,NA,NA,NA,1.72273287,2.42325586,1.434558,0,1,2,0,3
"5",2.14967228,0.33456392,0.00307058,1,NA,NA,NA,NA,NA,NA,NA,NA
"""
PROBABILITIES = [
    [0.7013765, 0.2986235],
    [0.0003633, 0.0137178, 0.8482495, 0.1376695],
    [0.0852652, 0.5557503, 0.3589845],
    [0.0277888, 0.2006705, 0.5213839, 0.2501568],
    [0.1367089, 0.8632911],
]


@pytest.fixture
def mirt():
    return pd.read_csv(io.StringIO(MIRT), dtype={0: str}, index_col=0)


def test_mirts_table_gives_mirts_curves(mirt, tmp_path):
    (tmp_path / "mirt.csv").write_text(MIRT)
    named = mirt.rename_axis("Item").reset_index().assign(model=["2PL", "graded", "gpcm", "gpcm", "3PL"])
    for source in (tmp_path / "mirt.csv", mirt, named):
        bank = item_bank(source)
        assert bank.items == ("01", "2.10", "3", "4", "5")
        for item, expected in enumerate(PROBABILITIES):
            np.testing.assert_allclose(bank.probabilities(item, [0.7]).ravel(), expected, atol=1e-7)
    assert read_item_table(mirt).models == ("2pl", "grm", "gpcm", "gpcm", "3pl")
    assert read_item_table(mirt.iloc[[0, 2]].assign(a1=1)).models == ("rasch", "pcm")
    plain = read_item_table(pd.DataFrame({"item": ["q"], "a1": 2.0, "d": 1.5}))
    assert (plain.discrimination.tolist(), plain.difficulty.tolist()) == ([2], [-0.75])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a2": [0, 0, 0.4, 0, 0]}, "one dimension.*'3'"),
        ({"u": 0.9}, "upper asymptote"),
        ({"ak1": 0.6}, "nominal"),
        ({"a1": [1, 1, -1, 1, 1]}, "must be positive.*'3'"),
        ({"d": np.nan}, "needs either.*'01'"),
        (dict.fromkeys(["d0", "ak0", "ak1", "ak2", "ak3"], np.nan), "add a column 'model'.*'4'"),
    ],
)
def test_what_cannot_be_converted_is_named(mirt, change, message):
    with pytest.raises(ValueError, match=message):
        read_item_table(mirt.assign(**change))


def test_the_population_survives_a_file(tmp_path):
    table = pd.DataFrame({"item": list("abb"), "step": [1, 1, 2], "model": "pcm", "difficulty": 0.5})
    assert read_item_table(table).population() == (0, 1)
    stated = table.assign(ability_mean=0.3, ability_sd=1.63, **{"ability_mean[Taiwan]": 2.1})
    stated.to_csv(tmp_path / "items.csv", index=False)
    read = read_item_table(tmp_path / "items.csv").select(["b"])
    assert read.groups == ("Taiwan",)
    assert (read.population(), read.population("Taiwan")) == ((0.3, 1.63), (2.1, 1.63))
    stacked = read_item_table(stated.assign(ability_sd=[1.2, 1.63, 1.63]))
    assert stacked.select(["a"]).population().sd == 1.2
    with pytest.raises(ValueError, match="'ability_sd' differs between items"):
        stacked.population()
    with pytest.raises(ValueError, match="'ability_sd' must be positive"):
        read_item_table(stated.assign(ability_sd=0))
