import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import f1_score

import cesme


def labelled(query, reference, **options):
    return cesme.tl.predict(query, reference, key="label", key_added="p", copy=True, **options).obs


def accuracy(obs):
    return np.mean(obs["p"].astype(str) == obs["label"].astype(str))


def responding(adata, seed=0):
    """Give every cell the same strong response in sixty genes, and another efficiency in each gene."""
    rng, rates = np.random.default_rng(seed), adata.X.toarray()
    rates = rates * rng.lognormal(0, 0.3, adata.n_vars)
    rates[:, -60:] += 4
    adata.X = sparse.csr_matrix(rng.poisson(rates).astype(np.float32))
    return adata


def test_a_model_is_small_and_the_same_after_saving(make_counts, tmp_path):
    reference, query = (make_counts([60] * 20, 20_000, seed) for seed in (0, 1))
    before = list(reference.obs), list(reference.uns)
    model = cesme.tl.train(reference, "label")
    model.write_h5ad(tmp_path / "model.h5ad")
    assert (list(reference.obs), list(reference.uns), model.n_obs) == (*before, 0)
    assert (tmp_path / "model.h5ad").stat().st_size < 5e6
    obs = labelled(query, model)
    assert accuracy(obs) == 1
    pd.testing.assert_frame_equal(labelled(query, anndata.read_h5ad(tmp_path / "model.h5ad")), obs)
    pd.testing.assert_frame_equal(labelled(query, reference), obs)


@pytest.mark.parametrize("names", [["CD4+/CD25", "γδ T", "nan"], [30, 1, 2], [True, False, True]])
def test_names_stay_as_they_are(make_counts, names, tmp_path):
    reference, query = make_counts(), make_counts(seed=1)
    reference.obs["label"] = np.array(names)[reference.obs["label"].cat.codes]
    cesme.tl.train(reference, "label").write_h5ad(tmp_path / "model.h5ad")
    obs = labelled(query, anndata.read_h5ad(tmp_path / "model.h5ad"))
    assert obs["p"].tolist() == [names[code] for code in query.obs["label"].cat.codes]


def test_cells_without_a_label_are_left_out(make_counts):
    reference, query = make_counts((100, 100, 100, 50)), make_counts((100, 100, 100, 50), seed=1)
    reference.obs["label"] = reference.obs["label"].where(reference.obs["label"] != "3")
    obs = labelled(query, reference)
    assert list(obs["p"].cat.categories) == ["0", "1", "2"]
    assert list(obs["p_novel"]) == list(obs["label"] == "3")


def test_a_small_class_is_not_given_up(make_counts):
    reference, query = (
        make_counts((3000, 3000, 6), n_markers=4),
        make_counts((300, 300, 30), seed=1, n_markers=4),
    )
    obs = labelled(query, reference)
    assert f1_score(obs["label"], obs["p"], average=None).min() > 0.9


def test_a_shared_response_is_no_new_type(make_counts):
    model = cesme.tl.train(make_counts([100] * 4), "label")
    query = responding(make_counts([100] * 4 + [60], seed=1))
    cesme.tl.predict(query, model, key="label", key_added="p")
    new = query.obs["label"] == "4"
    assert query.uns["p"]["shifted"]
    assert accuracy(query.obs[~new]) > 0.99
    assert query.obs["p_novel"][~new].mean() < 0.05 < 0.9 < query.obs["p_novel"][new].mean()


def test_a_query_of_one_type_keeps_it(make_counts):
    query = make_counts(seed=1)
    obs = labelled(query[query.obs["label"] == "2"].copy(), make_counts())
    assert (accuracy(obs), obs["p_novel"].sum()) == (1, 0)


def test_a_query_of_only_new_types_is_novel(make_counts):
    query = make_counts([100] * 6, seed=1)
    assert labelled(query[query.obs["label"].cat.codes >= 3].copy(), make_counts())["p_novel"].all()


def test_confidence_is_calibrated_where_classes_overlap(make_nested):
    reference, query = make_nested((150, 150, 50, 50)), make_nested((1000, 1000, 50, 50), seed=1)
    for adata in (reference, query):
        adata.obs["label"] = adata.obs["subtype"]
    obs = labelled(query, cesme.tl.train(reference, "label", mask_var=np.arange(600) % 4 == 0))
    assert 0.7 < accuracy(obs) < 0.97
    assert obs["p_confidence"].mean() == pytest.approx(accuracy(obs), abs=0.1)


def test_features_without_dropouts(make_counts):
    rng, truth = np.random.default_rng(0), np.arange(800) % 4
    points = 4 * np.eye(12)[truth] * 2 + rng.normal(size=(800, 12))
    points[:, -1] = 0
    adata = AnnData(obs=pd.DataFrame({"label": truth}, np.arange(800).astype(str)), obsm={"X_pca": points})
    obs = labelled(adata[400:].copy(), adata[:400][truth[:400] < 3].copy(), use_rep="X_pca")
    assert accuracy(obs[obs["label"] < 3]) == 1
    assert np.mean(obs["p_novel"] == (obs["label"] == 3)) > 0.97


def test_a_mask_fits_a_model_to_a_small_panel(make_counts):
    reference, panel = make_counts(n_genes=1000), np.arange(1000) % 10 == 0
    query = make_counts(n_genes=1000, seed=1)[:, panel].copy()
    with pytest.raises(ValueError, match="mask_var"):
        labelled(query, reference)
    assert accuracy(labelled(query, cesme.tl.train(reference, "label", mask_var=panel))) > 0.97


def test_batches_of_the_reference_are_not_learned_as_types(make_counts):
    parts = {
        "a": make_counts((200, 20, 50), n_markers=5),
        "b": responding(make_counts((20, 200, 50), seed=1, n_markers=5)),
    }
    reference = anndata.concat(parts, label="batch", index_unique="-")
    model = cesme.tl.train(reference, "label", batch_key="batch")
    assert accuracy(labelled(responding(make_counts(seed=2, n_markers=5)), model)) > 0.97


def test_files_and_dask_give_the_same_result(make_counts, tmp_path):
    reference, query = make_counts(), make_counts((100, 100, 100, 50), seed=1)
    expected = labelled(query, reference)
    reference.write_h5ad(tmp_path / "reference.h5ad")
    query.write_h5ad(tmp_path / "query.h5ad")
    for read in (anndata.experimental.read_lazy, lambda path: anndata.read_h5ad(path, backed="r")):
        lazy = read(tmp_path / "query.h5ad")
        cesme.tl.predict(lazy, read(tmp_path / "reference.h5ad"), key="label", key_added="p")
        assert list(np.asarray(lazy.obs["p"])) == list(expected["p"])
        assert list(np.asarray(lazy.obs["p_novel"])) == list(expected["p_novel"])


def test_what_a_model_cannot_do_is_refused(make_counts):
    reference = make_counts(n_genes=3000)
    model = cesme.tl.train(reference, "label")
    assert cesme.get.transforms(model, "gene0", "label")["latent"].is_monotonic_increasing
    with pytest.raises(KeyError, match="no gene named"):
        cesme.get.transforms(model, reference.var_names, "label")
    for call in (cesme.get.splits, cesme.pl.tree):
        with pytest.raises(ValueError, match="no tree"):
            call(model, "label")
    with pytest.raises(KeyError, match="label"):
        cesme.tl.predict(reference, model)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("a", "At least 2 labels"),
        (np.arange(270).astype(str), "types, not cells"),
        (np.linspace(0, 1, 270), "label"),
    ],
)
def test_a_column_that_names_no_types_is_refused(cells, column, message):
    cells.obs["label"] = column
    with pytest.raises((ValueError, TypeError), match=message):
        cesme.tl.train(cells, "label")


@pytest.mark.parametrize(
    ("name", "least"), [("kang_ifnb", 0.92), ("pbmc_3chem", 0.95), ("snare_cortex", 0.75)]
)
def test_other_donors(shared_data, name, least):
    adata = anndata.read_h5ad(shared_data / "tissues" / f"{name}.h5ad")
    even = adata.obs["batch"].cat.codes % 2 == 0
    obs = labelled(adata[~even & adata.obs["label"].isin(adata.obs["label"][even])].copy(), adata[even])
    classes = obs["label"].value_counts().loc[lambda sizes: sizes >= 10].index.tolist()
    assert f1_score(obs["label"], obs["p"], labels=classes, average="macro") > least
    assert obs["p_novel"].mean() <= 0.05


def test_another_tissue_is_novel(shared_data):
    blood, pancreas = (
        anndata.read_h5ad(shared_data / "tissues" / f"{name}.h5ad") for name in ("pbmc3k", "baron_human")
    )
    flagged = labelled(pancreas, blood).groupby("label", observed=True)["p_novel"].mean()
    assert flagged[["alpha", "beta", "delta", "endothelial"]].min() > 0.95
    assert flagged[["macrophage", "t_cell"]].max() == 0
