"""A run replaces what an earlier one under its key wrote, and nothing else."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import cesme

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1_options.h5ad"


def writers(adata, reference, key):
    yield lambda: cesme.tl.predict(adata, reference, key="k", key_added=key)
    yield lambda: cesme.tl.seurat_leiden(adata, key_added=key)
    yield lambda: cesme.tl.cluster(adata, key_added=key)
    yield lambda: cesme.tl.mdgmm(adata, key_added=key)
    yield lambda: cesme.tl.cut(adata, 2, key="k", key_added=key)


@pytest.mark.parametrize("key", ["sample", "cesme"])
@pytest.mark.parametrize(("slot", "ending"), [("obs", ""), ("uns", ""), ("uns", "_colors")])
def test_a_users_column_colours_or_entry_is_refused(cells, slot, ending, key):
    cesme.tl.cluster(cells, key_added="k")
    precious = {"model": "mouse", "n_clusters": 3} if slot == "uns" else list(cells.obs_names)
    getattr(cells, slot)[key + ending] = precious
    before = list(cells.obs), list(cells.uns)
    for call in writers(cells, cells, key):
        with pytest.raises(ValueError, match=rf"would replace {slot}\['{key}{ending}'\]"):
            call()
    assert (list(cells.obs), list(cells.uns)) == before
    assert list(getattr(cells, slot)[key + ending]) == list(precious)


@pytest.mark.parametrize(("slot", "name"), [("obsm", "X_p"), ("obsm", "p_latent"), ("layers", "p_latent")])
def test_a_users_matrix_stops_a_fit_and_outlives_other_runs(cells, slot, name):
    cesme.tl.cluster(cells, key_added="k")
    getattr(cells, slot)[name] = precious = np.ones(cells.shape)
    predict, leiden, cluster, _, cut = writers(cells, cells, "p")
    for call in (predict, leiden, cut):
        call()
    with pytest.raises(ValueError, match=rf"would replace {slot}\['{name}'\]"):
        cluster()
    assert getattr(cells, slot)[name] is precious


def test_each_run_removes_just_what_the_last_one_wrote(cells, tmp_path):
    cesme.tl.cluster(cells, key_added="k")
    cesme.tl.cluster(cells, key_added="p")
    cells.uns["p_fine_colors"], cells.obs["p_novel"] = ["red"], "mine"
    cells.write_h5ad(tmp_path / "a.h5ad")
    cells = anndata.read_h5ad(tmp_path / "a.h5ad")
    cesme.tl.seurat_leiden(cells, key_added="p")
    names = [
        name for slot in ("obs", "obsm", "uns", "layers", "var", "varm") for name in getattr(cells, slot)
    ]
    assert sorted(name for name in names if name and "p" in name.split("_")) == ["p", "p", "p_novel"]


def test_what_a_run_reads_is_not_its_key(tool, cells):
    tool(cells)
    for options in ({"batch_key": "k"}, {"use_rep": "X_k"}, {"layer": "k_latent"}):
        with pytest.raises(ValueError, match="which this run reads"):
            tool(cells, **options)


def test_a_prediction_does_not_replace_the_querys_fit(tool, cells):
    tool(cells)
    with pytest.raises(ValueError, match="the model of a fit"):
        cesme.tl.predict(cells, cells.copy(), key="k", key_added="k")


def test_results_that_lost_their_record_can_be_replaced(tool, cells):
    reference = tool(cells, copy=True)
    cesme.tl.predict(cells, reference, key="k")
    tool(cells)
    joined = anndata.concat([cells[:100], cells[100:]])
    assert "k" not in joined.uns
    cesme.tl.predict(joined, reference, key="k")
    assert tool(joined, 2, copy=True).obsm["k_proba"].shape[1] == 2


def test_fits_and_predictions_of_the_last_release_can_be_replaced():
    saved = anndata.read_h5ad(FORMAT_1)
    cesme.tl.predict(saved, saved, key="cluster_batches")
    cesme.tl.cluster(saved, 2, key_added="cluster_batches")
    assert saved.uns["cluster_batches"]["model"]["format_version"] == 2
    assert "cluster_batches_candidates" not in saved.obsm


def test_cells_can_be_renamed_after_a_fit(tool, cells, tmp_path):
    tool(cells)
    cells.obs.index = "s1_" + cells.obs.index
    cells[:10].copy().write_h5ad(tmp_path / "a.h5ad")
    read = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert (list(read.obs_names), list(read.obs["k"])) == (
        list(cells.obs_names[:10]),
        list(cells.obs["k"][:10]),
    )


def test_a_backed_file_with_no_x(cells, tmp_path):
    anndata.AnnData(obs=cells.obs, var=cells.var, layers={"counts": cells.layers["counts"]}).write_h5ad(
        tmp_path / "a.h5ad"
    )
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    with pytest.raises(TypeError, match="name it with layer"):
        cesme.tl.cluster(backed)
    cesme.tl.cluster(backed, layer="counts")
    pd.testing.assert_series_equal(backed.obs["cesme"], cesme.tl.cluster(cells, copy=True).obs["cesme"])
    backed.file.close()


def test_pathway_scores_of_clustered_samples_can_be_clustered_under_the_same_key(tool, cells):
    tool(cells)
    sets = {f"set{first}": cells.var_names[first : first + 10] for first in range(0, 100, 10)}
    cells.obs["mine"] = "precious"
    pathways = cesme.pp.ssgsea(cells, sets)
    tool(pathways, 2)
    assert pathways.obs["k"].nunique() == 2
    with pytest.raises(ValueError, match="did not write"):
        tool(pathways, key_added="mine")
