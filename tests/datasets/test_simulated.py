import numpy as np
import ot
import pandas as pd
import pytest
from anndata import read_h5ad
from scipy.integrate import solve_ivp
from scipy.linalg import solve_continuous_lyapunov, sqrtm

import sc_wasserstein as sw

RANDOM = [sw.datasets.gaussian_trends, sw.datasets.simulated_response]
ALL = [sw.datasets.translated_bumps, sw.datasets.location_scale, *RANDOM]


def brenier_minus_identity(start, end):
    root = sqrtm(start)
    return np.linalg.inv(root) @ sqrtm(root @ end @ root) @ np.linalg.inv(root) - np.eye(2)


@pytest.mark.parametrize("simulate", ALL)
def test_a_saved_simulation_is_still_called_simulated(simulate, tmp_path):
    simulate().write_h5ad(tmp_path / "saved.h5ad")
    record = read_h5ad(tmp_path / "saved.h5ad").uns["dataset"]
    assert (record["name"], record["copy"]) == (simulate.__name__, "simulated")


@pytest.mark.parametrize("simulate", RANDOM)
def test_the_seed_decides_the_cells(simulate):
    assert simulate().to_df().equals(simulate().to_df())
    assert not simulate().to_df().equals(simulate(random_state=1).to_df())


@pytest.mark.parametrize(
    ("simulate", "name"), list(zip(ALL, ["width", "n_scales", "n_cells", "n_genes"], strict=True))
)
def test_an_impossible_size_is_named(simulate, name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        simulate(**{name: 0})


def test_bumps_are_translates_of_one_histogram():
    adata = sw.datasets.translated_bumps(n_bins=40, width=0.06)
    np.testing.assert_allclose(adata.X, [np.roll(adata.X[0], step) for step in range(40)], rtol=1e-6)
    np.testing.assert_allclose(adata.X[20] @ (adata.var["position"] - 0.5) ** 2, 0.06**2, rtol=1e-5)
    np.testing.assert_allclose(adata.obsp["shift"][0, [1, 20, 39]], [0.025, 0.5, 0.025])


def test_location_scale_has_the_stated_distances():
    adata = sw.datasets.location_scale(n_locations=3, n_scales=2, n_bins=400)
    position, rows = adata.var["position"].to_numpy(), adata.X.astype(float)
    squared = [[ot.wasserstein_1d(position, position, a, b, p=2) for a in rows] for b in rows]
    np.testing.assert_allclose(np.sqrt(squared), adata.obsp["w2"], atol=2e-3)


def test_the_gaussian_truth_solves_the_parallel_transport_equation():
    truth = sw.datasets.gaussian_trends().uns["truth"]
    reference, target = truth["reference"]["covariance"], truth["target"]["covariance"]
    direction = brenier_minus_identity(reference[0], target[0])

    def slope(t, field):
        stretch = np.eye(2) + t * direction
        covariance = stretch @ reference[0] @ stretch
        drag = field.reshape(2, 2) @ direction @ np.linalg.inv(stretch) @ covariance
        return solve_continuous_lyapunov(covariance, -drag - drag.T).ravel()

    carried = solve_ivp(slope, (0, 1), brenier_minus_identity(*reference).ravel(), rtol=1e-9).y[:, -1]
    np.testing.assert_allclose(carried, brenier_minus_identity(*target).ravel(), atol=1e-5)
    np.testing.assert_allclose(*(np.diff(group["mean"], axis=0) for group in truth.values()))


def test_gaussian_cells_follow_the_truth():
    adata = sw.datasets.gaussian_trends(n_cells=20_000)
    cells = {
        key: adata.X[rows]
        for key, rows in adata.obs.groupby(["group", "time"], observed=True).indices.items()
    }
    for (group, time), cloud in cells.items():
        truth = adata.uns["truth"][group]
        np.testing.assert_allclose(cloud.mean(axis=0), truth["mean"][time], atol=0.05)
        np.testing.assert_allclose(np.cov(cloud.T), truth["covariance"][time], atol=0.08)
    means, covariances = (adata.uns["truth"]["target"][key] for key in ("mean", "covariance"))
    fates = means[1] + (cells["target", 0] - means[0]) @ (np.eye(2) + brenier_minus_identity(*covariances))
    np.testing.assert_allclose(cells["target", 1], fates, atol=1e-5)


def test_counts_respond_as_recorded():
    adata = sw.datasets.simulated_response(n_cells=2000, n_genes=20)
    means = adata.to_df().groupby([adata.obs["condition"], adata.obs["state"]], observed=True).mean()
    truth = adata.varm["log_fold_change"]
    np.testing.assert_allclose(np.log(means.loc["stim"] / means.loc["ctrl"]).T, truth, atol=0.2)
    for state in truth:
        assert list(truth[state] > 0) == list(adata.var["responds_in"].isin([state, "all"]))
        assert (means.loc["ctrl", adata.var["marker_of"] == state].idxmax() == state).all()


def test_groups_mix_the_states_differently():
    obs = sw.datasets.simulated_response().obs
    shares = pd.crosstab(obs["group"], obs["state"], normalize="index").to_numpy()
    assert shares.min() > 0.05
    assert np.ptp(shares, axis=0).max() > 0.2
