import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cesme


def sides(adata, row):
    labels = adata.obs["cesme" if row.level == "type" else "cesme_fine"]
    return labels.isin(row.left).to_numpy(), labels.isin(row.right).to_numpy()


def test_rows_describe_the_cuts(nested):
    table = cesme.get.splits(nested)
    assert list(table["level"]) == ["type", "type", "subtype"]
    assert list(table["vote"] > 0) == [True, True, False]
    assert table["support"].between(0.3, 1).all()
    for row in table.itertuples():
        left, right = sides(nested, row)
        assert (row.n_left, row.n_right) == (left.sum(), right.sum())
        cut = cesme.tl.cut(nested, row.Index, copy=True).obs["cesme_cut"]
        assert cut[left].nunique() == cut[right].nunique() == 1 < cut[left | right].nunique()
        for side, other, markers in ((left, right, row.left_markers), (right, left, row.right_markers)):
            values = nested[:, list(markers)].X.toarray()
            assert len(markers) == 5
            assert (values[side].mean(axis=0) > 1.5 * values[other].mean(axis=0)).all()


def test_depth_and_covariates_match_their_definitions(nested):
    rng, obs = np.random.default_rng(0), nested.obs
    obs["share"] = np.where(
        rng.random(len(obs)) < 0.1, np.nan, (obs["subtype"] == "1") + rng.normal(size=len(obs))
    )
    obs["donor"], obs["level"] = pd.Categorical(rng.integers(40, size=len(obs))), obs["cesme_fine"]
    table = cesme.get.splits(nested, covariates=["share", "donor", "level"])
    for row in table.itertuples():
        left, right = sides(nested, row)
        for found, values in ((row.share, obs["share"].to_numpy()), (row.depth, np.diff(nested.X.indptr))):
            known = (left | right) & ~np.isnan(values)
            assert found == pytest.approx(abs(2 * roc_auc_score(left[known], values[known]) - 1), abs=0.01)
    assert (table["donor"] < 0.1).all()
    np.testing.assert_allclose(table["level_obs"], 1)
    assert table["batch"].isna().all()
    with pytest.raises(KeyError, match="'none'"):
        cesme.get.splits(nested, covariates=["none"])


def test_a_split_that_follows_the_batches_says_so(make_counts):
    adata = make_counts()
    adata.obs["run"] = np.where(adata.obs["label"] == "2", 1, np.arange(270) % 2)
    table = cesme.get.splits(cesme.tl.cluster(adata, batch_key="run", copy=True))
    alone = [("2",) in pair for pair in zip(table["left"], table["right"], strict=True)]
    assert list(table["batch"] > 0.3) == alone


def test_one_cluster_has_no_split_and_a_tree_of_one_row(cells):
    cesme.tl.cluster(cells, 1, min_cluster_size=200)
    assert cesme.get.splits(cells, covariates=["label"]).empty
    assert "270" in [text.get_text() for text in cesme.pl.tree(cells, show=False).texts]
