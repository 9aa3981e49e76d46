from itertools import permutations

import gseapy
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse, stats

from cesme import pp
from cesme.pp import _ssgsea

GENE_SETS = {"Zé/$": ["g0", "g3", "g5", "absent"], "A": ["g1", "g2"]}
GMT = "Zé/$\tna\tg0\tg3\tg5\tabsent\nA\t\tg1\tg2\n"


@pytest.fixture
def adata():
    values = np.random.default_rng(0).random((12, 9))
    obs = pd.DataFrame({"group": list("ab") * 6}, index=[str(row) for row in range(12)])
    return AnnData(values, obs=obs, var=pd.DataFrame(index=[f"g{gene}" for gene in range(9)]))


def running_sum(values, members):
    """Sum over the ranked genes of the members' CDF, weighted by rank ** 0.25, less the others' CDF."""
    inside = np.isin(np.argsort(-values), members)
    weights = inside * np.arange(len(values), 0, -1) ** 0.25
    return (weights.cumsum() / weights.sum() - (~inside).cumsum() / (~inside).sum()).sum()


def test_scores_match_the_formula_across_blocks(adata, monkeypatch):
    monkeypatch.setattr(_ssgsea, "BLOCK_ROWS", 11)
    scores = pp.ssgsea(adata, {**GENE_SETS, "small": ["g1"], "everything": list(adata.var_names)})
    np.testing.assert_allclose(
        scores.X, [[running_sum(row, [0, 3, 5]), running_sum(row, [1, 2])] for row in adata.X]
    )
    assert scores.var["n_genes"].to_dict() == {"Zé/$": 3, "A": 2}
    pd.testing.assert_frame_equal(scores.obs, adata.obs)


def test_ties_get_the_mean_score_of_their_orders():
    values = np.array([[0.0, 0, 0, 1, 1, 2]])
    adata = AnnData(sparse.csc_matrix(values), var=pd.DataFrame(index=list("fedcba")))
    ranks, inside = stats.rankdata(values[0]), np.isin(np.arange(6), [0, 3, 5])
    scores = []
    for order in map(list, permutations(range(6))):
        if (np.diff(values[0, order]) <= 0).all():
            hits, misses = (inside * ranks**0.25)[order], ~inside[order]
            scores.append((hits.cumsum() / hits.sum() - misses.cumsum() / misses.sum()).sum())
    for own in (adata, adata[:, ::-1].copy()):
        assert pp.ssgsea(own, {"set": list("fca")}).X.item() == pytest.approx(np.mean(scores))


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_scores_without_ties_are_gseapys(adata):
    gene_sets = {"A": ["G0", "G3", "G5"], "B": ["G1", "G2"]}
    adata.var_names = adata.var_names.str.upper()
    table = gseapy.ssgsea(adata.to_df().T, gene_sets, outdir=None, min_size=1).res2d
    expected = table.pivot(index="Name", columns="Term", values="ES").loc[adata.obs_names]
    np.testing.assert_allclose(pp.ssgsea(adata, gene_sets).X, expected.astype(float))


@pytest.mark.parametrize(
    "text",
    [
        GMT,
        GMT.replace("\n", "\r\n"),
        "\ufeff" + GMT,
        "\n" + GMT.replace("\n", "\n\n\t\t\n"),
        GMT.replace("\n", "\t\t\n"),
        GMT.replace("g3", '"g3"').replace("g1", " g1 "),
    ],
    ids=["clean", "crlf", "bom", "blank lines", "trailing tabs", "quotes and spaces"],
)
def test_gmt_files_give_the_scores_of_the_dict(adata, tmp_path, text):
    (tmp_path / "sets.gmt").write_bytes(text.encode())
    expected = pp.ssgsea(adata, GENE_SETS).to_df()
    pd.testing.assert_frame_equal(pp.ssgsea(adata, tmp_path / "sets.gmt").to_df(), expected)


@pytest.mark.parametrize(
    ("text", "message"), [(GMT.replace("\t", ","), "Line 1 .* not GMT"), (GMT + GMT, "Line 3 .* repeats")]
)
def test_bad_gmt_files(adata, tmp_path, text, message):
    (tmp_path / "sets.gmt").write_bytes(text.encode())
    with pytest.raises(ValueError, match=message):
        pp.ssgsea(adata, str(tmp_path / "sets.gmt"))


def test_gene_sets_that_cannot_be_matched(adata):
    with pytest.raises(ValueError, match="same kind of name"):
        pp.ssgsea(adata, {"A": ["CD3E", "CD4"]})
    with pytest.raises(TypeError, match="list of gene names"):
        pp.ssgsea(adata, {"A": "g1"})
    adata.var_names = ["g1", *adata.var_names[1:]]
    with pytest.raises(ValueError, match="repeated gene names: 'g1'"):
        pp.ssgsea(adata, GENE_SETS)
