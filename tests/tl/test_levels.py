import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scoring import calibration_error, is_right, labels_of
from simulated import clouds
from sklearn.metrics import adjusted_rand_score

import cesme


def test_subtypes_are_nested_in_the_types_and_named_after_them(nested):
    obs = nested.obs
    assert adjusted_rand_score(obs["label"], obs["cesme"]) == 1
    assert list(obs["cesme_fine"].cat.categories) == ["0,0", "0,1", "1", "2"]
    assert adjusted_rand_score(obs["subtype"], obs["cesme_fine"]) > 0.9
    assert (obs["cesme_fine"] == "0,0").sum() > (obs["cesme_fine"] == "0,1").sum()
    assert list(obs["cesme_fine"].str.split(",").str[0]) == list(obs["cesme"])
    assert (obs["cesme_fine_confidence"] <= obs["cesme_confidence"] + 1e-6).all()
    assert calibration_error(obs["cesme_fine_confidence"], is_right(obs["subtype"], obs["cesme_fine"])) < 0.03


def test_subtypes_of_a_sample_reach_all_cells_and_keep_the_least_size(make_nested):
    adata = make_nested((1200, 600, 900, 800))
    cesme.tl.cluster(adata, sketch_size=400, min_cluster_size=500)
    assert adjusted_rand_score(adata.obs["subtype"], adata.obs["cesme_fine"]) > 0.9
    cesme.tl.cluster(adata, sketch_size=400, min_cluster_size=700)
    assert adata.obs["cesme_fine"].equals(adata.obs["cesme"])


def test_the_order_of_cells_does_not_change_the_subtypes(nested, make_nested):
    backwards = cesme.tl.cluster(make_nested()[::-1].copy(), copy=True)
    assert list(backwards.obs["cesme_fine"][::-1]) == list(nested.obs["cesme_fine"])


def test_flat_fits_have_no_fine_level_and_leave_none_behind(nested):
    for fit in (
        cesme.tl.mdgmm,
        lambda adata, **options: cesme.tl.cluster(adata, 3, preset="paper", **options),
    ):
        refitted = fit(nested[:200].copy(), key_added="cesme", copy=True)
        assert not [name for name in refitted.obs if "fine" in name]


def test_a_column_with_the_fine_levels_name_is_never_replaced(cells):
    cells.obs["mine_fine"] = "kept"
    with pytest.raises(ValueError, match="mine_fine"):
        cesme.tl.cluster(cells, key_added="mine")
    cesme.tl.mdgmm(cells, key_added="mine")
    cesme.tl.mdgmm(cells, key_added="mine")
    assert set(cells.obs["mine_fine"]) == {"kept"}


def test_a_cut_leaves_one_with_the_fine_levels_name_alone(nested):
    cesme.tl.cut(nested, 4, key_added="level_fine")
    cesme.tl.cut(nested, 2, key_added="level")
    assert nested.obs["level_fine"].nunique() == 4


def test_noise_has_no_subtypes():
    for name, X in clouds(300, 0).items():
        assert not labels_of(X, column="k_fine").any(), name


def test_a_forced_split_of_noise_is_unsure(tool):
    for name, X in clouds(400, 0).items():
        fitted = tool(AnnData(X), 2, copy=True)
        assert fitted.obs["k_confidence"].mean() < 0.7, name
        assert cesme.get.splits(fitted, "k")["support"].item() < 0.3, name


def test_a_forced_split_leaves_the_real_ones_sure(tool, cells):
    tool(cells, 4)
    forced = cells.obs.groupby("label", observed=True)["k"].transform("nunique") > 1
    assert cells.obs.loc[forced, "k_confidence"].mean() < 0.7
    assert cells.obs.loc[~forced, "k_confidence"].mean() > 0.95
    cesme.tl.cut(cells, 3, key="k")
    assert cells.obs["k_cut_confidence"].mean() > 0.95


def test_cells_of_a_type_with_no_cluster_are_unsure(tool, make_counts):
    adata = make_counts((200, 150, 100, 10))
    tool(adata, 3)
    confidence = adata.obs.groupby(adata.obs["label"] == "3")["k_confidence"].mean()
    assert confidence[True] < 0.5 < 0.95 < confidence[False]


def test_confidence_is_calibrated():
    fits = [cesme.datasets.simulate_cesme(scale="calibrated", random_state=seed) for seed in range(6)]
    obs = [cesme.tl.cluster(adata, 4, copy=True).obs for adata in fits]
    for key in ("cesme", "cesme_fine"):
        right = np.concatenate([is_right(own["label"], own[key]) for own in obs])
        assert calibration_error(pd.concat(obs)[f"{key}_confidence"], right) < 0.03


def test_cuts_are_nested_and_pass_through_both_levels(nested):
    nested.X, cuts = None, {}
    for count in range(1, 5):
        cuts[count] = cesme.tl.cut(nested, count, copy=True).obs
        assert cuts[count]["cesme_cut"].nunique() == count
    for count in range(2, 5):
        coarse, fine = cuts[count - 1], cuts[count]
        assert (coarse["cesme_cut"].groupby(fine["cesme_cut"], observed=True).nunique() == 1).all()
        assert (fine["cesme_cut_confidence"] <= coarse["cesme_cut_confidence"] + 1e-6).all()
    for count, key in ((3, "cesme"), (4, "cesme_fine")):
        assert cuts[count]["cesme_cut"].equals(nested.obs[key])
        assert cuts[count]["cesme_cut_confidence"].equals(nested.obs[f"{key}_confidence"])
    assert set(cuts[1]["cesme_cut"]) == {"0+1+2"}


@pytest.mark.parametrize("count", [2, 4])
def test_a_cut_is_what_its_number_gives(nested, count):
    cesme.tl.cut(nested, count)
    assert adjusted_rand_score(nested.obs["cesme_cut"], labels_of(nested.X, count)) > 0.95


def test_split_follows_renaming_subsetting_and_a_lazy_read(nested, tmp_path):
    nested.obs["cesme"] = nested.obs["cesme"].cat.rename_categories(["T", "B", "NK"])
    nested[::-2].copy().write_h5ad(tmp_path / "a.h5ad")
    read = anndata.experimental.read_lazy(tmp_path / "a.h5ad")
    cesme.tl.cut(read, split=["T", "B"], key_added="c")
    expected = nested.obs["cesme_fine"].map({"0,0": "T,0", "0,1": "T,1", "1": "B", "2": "NK"})
    assert list(read.obs["c"].to_numpy()) == list(expected[::-2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 5}, "4 leaves"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"split": ["none"]}, "'none'"),
        ({"key_added": "cesme"}, "overwrite"),
        ({"key_added": "cesme_fine"}, "would replace"),
    ],
)
def test_bad_cuts_are_refused(nested, options, message):
    before = nested.obs.copy()
    with pytest.raises(ValueError, match=message):
        cesme.tl.cut(nested, **options)
    pd.testing.assert_frame_equal(nested.obs, before)
