import anndata
import numpy as np
import pandas as pd
import pytest

import cesme


def cohens_d(values, inside):
    first, second = values[inside], values[~inside]
    return (first.mean(axis=0) - second.mean(axis=0)) / np.sqrt((first.var(axis=0) + second.var(axis=0)) / 2)


def test_table_matches_plain_numpy(tool, cells):
    tool(cells)
    table = cesme.get.markers(cells, "k")
    own, inside = table[table["cluster"] == "1"], (cells.obs["k"] == "1").to_numpy()
    assert own["score"].is_monotonic_decreasing
    assert set(own["gene"].head(15)) <= {f"gene{j}" for j in range(20, 40)}
    own, X = own.set_index("gene").loc[cells.var_names], cells.X.toarray()
    groups = [X[cells.obs["k"] == name].astype(float) for name in "102"]
    first, *others = (group.mean(axis=0) for group in groups)
    sure = np.maximum(first - groups[0].std(axis=0) / np.sqrt(inside.sum()), 0)
    share = sure**2 / (sure**2 + np.square(others).sum(axis=0))
    expected = (3 * share - 1) / 2 * sure / np.sqrt((groups[0] ** 2).mean(axis=0))
    np.testing.assert_allclose(own["score"][expected > 0], expected[expected > 0], rtol=1e-4, atol=1e-6)
    assert (own["score"].iloc[:20] < 0).all()
    np.testing.assert_allclose(own["mean_in"], first, atol=1e-6)
    np.testing.assert_allclose(own["effect_size"], cohens_d(X, inside), rtol=1e-2, atol=1e-4)
    np.testing.assert_allclose(own["fraction_in"], (X[inside] > 0).mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(own["fraction_out"], (X[~inside] > 0).mean(axis=0), atol=1e-6)
    np.testing.assert_array_equal(own["selected"], cells.var["k_selected"])


def top(table, label, count=10):
    return set(table.loc[table["cluster"] == label, "gene"].head(count))


def genes(start, stop):
    return {f"gene{j}" for j in range(start, stop)}


def test_any_column_gives_what_a_stored_fit_does(make_counts):
    counts = make_counts()
    fitted = cesme.tl.cluster(counts, copy=True)
    stored = cesme.get.markers(fitted)
    fitted.X = None
    pd.testing.assert_frame_equal(cesme.get.markers(fitted, "label"), stored)
    pd.testing.assert_frame_equal(cesme.get.markers(counts, "label").iloc[:, :-1], stored.iloc[:, :-1])


def test_curated_subset_and_missing_labels_are_read_from_the_matrix(cells):
    cesme.tl.cluster(cells)
    cells.obs.iloc[:40, cells.obs.columns.get_loc("cesme")] = ["2"] * 30 + [np.nan] * 10
    for adata in (cells, cesme.tl.cluster(cells, copy=True)[::2].copy()):
        table = cesme.get.markers(adata).query("cluster == '2'").set_index("gene").loc[adata.var_names]
        expected = adata.X[(adata.obs["cesme"] == "2").to_numpy()].toarray().mean(axis=0)
        np.testing.assert_allclose(table["mean_in"], expected, atol=1e-5)


def test_a_layer_is_read_in_place_of_the_stored_fit(cells):
    cesme.tl.cluster(cells)
    cells.layers["reversed"] = cells.X[:, ::-1]
    assert top(cesme.get.markers(cells, layer="reversed"), "0") <= genes(280, 300)


def test_genes_after_use_rep(tool, cells):
    cells.obsm["few"] = cells.X[:, :60].toarray() @ np.repeat(np.eye(3), 20, axis=0)
    tool(cells, use_rep="few")
    assert top(cesme.get.markers(cells, "k"), "1") <= genes(20, 40)
    assert set(cesme.get.splits(cells, "k")["left_markers"].sum()) <= genes(0, 60)


@pytest.mark.parametrize(("key", "label", "other"), [("cesme_fine", "0,0", "0,1"), ("plain", "0", "1")])
def test_siblings_and_named_groups(nested, key, label, other):
    nested.obs["plain"] = nested.obs["subtype"]
    assert top(cesme.get.markers(nested, key), label, 60) & genes(0, 40)
    siblings = cesme.get.markers(nested, key, against="siblings")
    assert top(siblings, label, 25) <= genes(120, 180)
    named = cesme.get.markers(nested, key, against=[other])
    assert other not in set(named["cluster"])
    pd.testing.assert_frame_equal(
        *(own[own["cluster"] == label].iloc[:, 1:].reset_index(drop=True) for own in (siblings, named))
    )
    with pytest.raises(ValueError, match="'none'"):
        cesme.get.markers(nested, key, against=["none"])


def test_known_markers_of_blood_cells(shared_data):
    table = cesme.get.markers(anndata.read_h5ad(shared_data / "tissues" / "pbmc3k.h5ad"), "label")
    known = {"Naive CD4 T": {"CCR7"}, "Memory CD4 T": {"IL7R"}, "CD8 T": {"CD8A", "GZMK"}, "DC": {"FCER1A"}}
    assert all(wanted & top(table, label) for label, wanted in known.items())
    best = table.groupby("cluster", observed=True).head(10)
    assert (
        best["gene"].str.match(r"RP[LS]\d|RPLP|RPSA").groupby(best["cluster"], observed=True).sum().max() <= 1
    )


def test_transforms_reproduce_the_latent_layer(cells):
    cesme.tl.cluster(cells)
    curve = cesme.get.transforms(cells, "gene3")
    latent = np.interp(cells.X[:, 3].toarray(), curve["value"], curve["latent"])
    np.testing.assert_allclose(latent, cells.layers["cesme_latent"][:, 3].toarray(), atol=1e-5)
    with pytest.raises(KeyError, match="'none'"):
        cesme.get.transforms(cells, ["none"])


def test_plots_draw_a_real_fit(tool, cells):
    tool(cells)
    assert len(cesme.pl.transforms(cells, key="k", show=False).lines) == 3
    assert len(cesme.pl.markers(cells, "k", show=False).get_xticklabels()) == 15
    assert cesme.pl.selection(cells, "k", show=False).lines[1].get_xdata()[0] == 3


def test_a_missing_model_says_what_to_run(cells):
    with pytest.raises(KeyError, match=r"tl\.cluster"):
        cesme.get.markers(cells)
