import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import cesme


def assert_whole(adata, key):
    """Every label has confidence, markers, a place in the tree and prediction."""
    labels = adata.obs[key]
    assert adata.obs[f"{key}_confidence"].notna().equals(labels.notna())
    assert set(cesme.get.markers(adata, key)["cluster"]) == set(labels.dropna())
    assert set(cesme.get.splits(adata, key).iloc[0][["left", "right"]].sum()) == set(labels.dropna())
    predicted = cesme.tl.predict(adata, adata, key=key, key_added="p", copy=True).obs
    assert list(predicted["p"][labels.notna()]) == list(labels.dropna())


def test_a_column_of_ones_own_is_split_and_kept(tool, cells):
    cells.obs["coarse"] = cells.obs["label"].map({"0": "a", "1": "b", "2": "b"}).astype("category")
    cells.obs.loc[cells.obs_names[cells.obs["label"] == "0"][:5], "coarse"] = np.nan
    tool(cells, restrict_to=("coarse", ["b"]))
    assert dict(cells.obs["k"].value_counts(sort=False)) == {"a": 115, "b,0": 90, "b,1": 60}
    outside = (cells.obs["coarse"] != "b").to_numpy()
    for values in (cells.obsm["X_k"][:, 0], cells.layers["k_latent"].toarray().sum(axis=1)):
        np.testing.assert_array_equal(np.isnan(values), outside)
    assert_whole(cells, "k")


def test_a_wrong_label_outside_stays_and_is_unsure(cells):
    wrong = cells.obs_names[cells.obs["label"] == "0"][0]
    cells.obs.loc[wrong, "label"] = "1"
    cesme.tl.cluster(cells, restrict_to=("label", ["2"]))
    assert cells.obs.loc[wrong, "cesme"] == "1"
    assert cells.obs.loc[wrong, "cesme_confidence"] < 0.1
    assert list(cells.obs["cesme"].cat.categories) == ["0", "1", "2,0"]


def test_a_chain_grafts_onto_the_tree_and_overwrites_no_parent(nested):
    first, support = nested.obs.copy(), cesme.get.splits(nested)["support"]
    cesme.tl.cluster(nested, 2, restrict_to=("cesme", ["1"]))
    second = nested.obs["cesme_R"].copy()
    cesme.tl.mdgmm(nested, 2, restrict_to=("cesme_R", ["1,0"]), key_added="third")
    cesme.tl.cluster(nested, 2, restrict_to=("cesme_R", ["1,0"]))
    pd.testing.assert_frame_equal(nested.obs[first.columns], first)
    assert nested.obs["cesme_R"].equals(second)
    for key in ("third", "cesme_R_R"):
        assert list(nested.obs[key].cat.categories) == ["0", "1,0,0", "1,0,1", "1,1", "2"]
        outside = first["cesme"] != "1"
        assert list(nested.obs.loc[outside, f"{key}_fine"]) == list(first.loc[outside, "cesme_fine"])
        np.testing.assert_allclose(
            nested.obs[f"{key}_confidence"][outside], first["cesme_confidence"][outside], atol=1e-3
        )
        assert set(support) < set(cesme.get.splits(nested, key)["support"])
        assert (
            cesme.tl.cut(nested, 3, key=key, key_added="c", copy=True)
            .obs["c"]
            .cat.codes.equals(first["cesme"].cat.codes)
        )
        assert_whole(nested, key)
    for taken in ("cesme_R_R", "cesme_R"):
        with pytest.raises(ValueError, match="overwrite"):
            cesme.tl.mdgmm(nested, restrict_to=("cesme_R_R", ["0"]), key_added=taken)


def test_a_subtype_and_several_types_at_once(nested):
    cesme.tl.cluster(nested, restrict_to=("cesme_fine", ["0,1", "2"]))
    labels = nested.obs["cesme_fine_R"]
    assert list(labels.cat.categories) == ["0,0", "0,1-2,0", "0,1-2,1", "1"]
    assert adjusted_rand_score(nested.obs["cesme_fine"], labels) == 1
    assert_whole(nested, "cesme_fine_R")


def test_the_parents_batches_and_way_of_reading_are_inherited(make_counts):
    adata, rng = make_counts((300, 200, 150)), np.random.default_rng(1)
    adata.obs["run"] = rng.choice(["x", "y"], 650)
    effect = np.where((adata.obs["run"] == "y").to_numpy()[:, None], rng.lognormal(0, 0.8, 300), 1)
    adata.layers["counts"], adata.X = rng.poisson(adata.X.toarray() * effect), None
    cesme.tl.cluster(adata, layer="counts", batch_key="run", mask_var=np.arange(300) < 280)
    adata.obs["named"] = adata.obs["cesme"].cat.rename_categories(["T", "B", "NK"])
    cesme.tl.cluster(adata, restrict_to=("named", ["T"]))
    assert list(adata.obs["named_R"].cat.categories) == ["T,0", "B", "NK"]
    assert adata.uns["named_R"]["params"]["mask_var"].sum() == 280
    assert_whole(adata, "named_R")


def test_a_matrix_that_changed_since_the_fit_gets_a_new_parent(nested):
    nested = cesme.pp.log_normalize(nested[:, :400].copy(), target_sum=50, copy=True)
    cesme.tl.cluster(nested, restrict_to=("cesme", ["0"]))
    assert adjusted_rand_score(nested.obs["subtype"], nested.obs["cesme_R"]) > 0.9
    assert_whole(nested, "cesme_R")
