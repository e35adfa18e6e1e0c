"""Predictions and effects that release 0.2.0 stored."""

from pathlib import Path

import pandas as pd
import pytest
from anndata import read_h5ad
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

import sc_wasserstein as sw

FOLDER = Path(__file__).parent / "format_2"


def test_a_prediction_keeps_its_table_and_asked_for_more_says_to_predict_again():
    predicted, numbers = read_h5ad(FOLDER / "prediction.h5ad"), ["change", "low", "high"]
    assert_allclose(
        sw.get.response(predicted)[numbers], pd.read_csv(FOLDER / "response.csv")[numbers], atol=1e-5
    )
    predicted.obs["half"] = [index % 2 for index in range(predicted.n_obs)]
    with pytest.raises(ValueError, match="parallel_trends again"):
        sw.get.response(predicted, groupby="half")


@pytest.mark.parametrize("name", ["prediction", "treatment_effect"])
def test_every_plot_opens_it(name):
    result, observed = (read_h5ad(FOLDER / f"{file}.h5ad") for file in (name, "observed"))
    alone = [sw.pl.response, sw.pl.response_map, sw.pl.velocity, sw.pl.reference_weights]
    alone += [sw.pl.gene_effects, sw.pl.population_effects] * (name == "treatment_effect")
    compared = [sw.pl.prediction, sw.pl.gene_distributions, sw.pl.predicted_change, sw.pl.time_course]
    panels = [plot(result, show=False) for plot in alone]
    panels += [plot(result, observed=observed, show=False) for plot in compared]
    assert all(ax.has_data() for ax in panels)
    plt.close("all")
