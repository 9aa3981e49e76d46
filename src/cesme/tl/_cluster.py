"""The two clustering tools."""

from collections.abc import Sequence
from typing import Any

from anndata import AnnData
from numpy.typing import ArrayLike

from .._estimators import CESME, MDGMM
from ._fit import fit_and_write
from ._options import Options, make_estimator


def cluster(
    adata: AnnData,
    n_clusters: int | range | None = None,
    *,
    preset: str = "default",
    init: str | ArrayLike = "auto",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_var: str | ArrayLike | None = None,
    batch_key: str | Sequence[str] | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    normalize: bool | str = "auto",
    min_cluster_size: int = 1,
    latent: bool = True,
    key_added: str = "cesme",
    random_state: int = 0,
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Find cell types and their subtypes with CESME, choosing how many there are.

    Parameters
    ----------
    adata
        Cells by genes, as counts, TPM or log-normalised values: in memory, backed, or as Dask arrays.
    n_clusters
        A number, a range of candidates, or None to choose from 1 upward (2 to 12 under the paper preset).
    preset
        `"default"`, or `"paper"` for the algorithm as published.
    init
        `"auto"` for the preset's own start; `"tree"`, `"spectral"`, `"kmeans"`, `"hierarchical"`,
        `"ensemble"` or `"random"`; or one label per fitted cell.
    layer
        A layer to read in place of `X`.
    use_rep
        An entry of `obsm` to cluster in place of the genes, such as Harmony's or scVI's output.
    mask_var
        The genes to fit: booleans, or the name of such a column of `var`. By default, all features that
        `var["feature_types"]` does not mark as something other than genes.
    batch_key
        A column of `obs` whose groups the clusters should cut across, or a list of columns, whose
        combinations are then the batches.
    restrict_to
        `(column, values)`: refit just those cells, labelled "value,0", "value,1" and so on, and graft them
        onto the column's tree. The others keep their label. Options that are left out follow the fit that
        the column comes from. By default the result goes to `f"{column}_R"`, unless `"cesme"` is free.
    normalize
        `"auto"` tells the kind of values. It normalises and logs counts, TPM and FPKM, and brings logged
        counts back to the depth at which they were sequenced. True does the first to any values, and False
        uses them as they are. The matrix in `adata` is never changed.
    min_cluster_size
        Fewest cells in a type or subtype. The cells of a smaller one go to the next best. A subtype always
        has at least ten.
    latent
        Whether to write the latent layer and its means, which take as much memory as the matrix.
    key_added
        The key `k` of the results. One that would replace anything but an earlier run's is refused.
    random_state
        Seed of the samples of large data, and of the papers' starts.
    copy
        Return a changed copy and leave `adata` alone.
    **options
        Further parameters of :class:`~cesme.CESME`.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. These slots are written:

        - `obs[k]`: the clusters "0", "1", ... by falling size
        - `obs[f"{k}_confidence"]`: the calibrated probability of each cell's cluster
        - `obs[f"{k}_fine"]` and `obs[f"{k}_fine_confidence"]`: under the default preset, the subtypes "3,0",
          "3,1", ... of each cluster "3"; one with no subtypes keeps its name
        - `obsm[f"{k}_proba"]`: the raw posterior
        - `obsm[f"X_{k}"]`: the embedding that the tree was found in, made without the labels and corrected
          for batches, for `sc.pp.neighbors(use_rep=...)`
        - `obsm[f"{k}_discriminant"]`: the coordinates that the rule reads, which are fitted to the labels
        - `obsm[f"{k}_leaf"]` and `obsm[f"{k}_leaf_proba"]`: what :func:`cut` reads
        - `layers[f"{k}_latent"]` and `varm[f"{k}_latent_mean"]`: the transformed values and their means; with
          `use_rep`, `obsm[f"{k}_latent"]` and no gene slot
        - `var[f"{k}_selected"]`: the genes that the rule uses
        - `uns[k]`: `params`, `n_clusters`, `selection`, `converged`, `n_iter`, `diagnostics`, `model` and
          `slots_written`

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> adata.uns["cesme"]["n_clusters"]
    4
    """
    estimator = make_estimator(
        CESME,
        options,
        n_clusters=n_clusters,
        preset=preset,
        init=init,
        min_cluster_size=min_cluster_size,
        random_state=random_state,
    )
    reading = Options(layer, use_rep, mask_var, batch_key, restrict_to, normalize, latent)
    return fit_and_write(adata, estimator, reading, key_added, copy=copy)


def mdgmm(
    adata: AnnData,
    n_clusters: int | range | None = None,
    *,
    preset: str = "default",
    init: str | ArrayLike = "ensemble",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_var: str | ArrayLike | None = None,
    batch_key: str | Sequence[str] | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    normalize: bool | str = "auto",
    min_cluster_size: int = 1,
    latent: bool = True,
    key_added: str = "mdgmm",
    random_state: int = 0,
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Cluster cells or bulk samples with a diagonal Gaussian mixture, choosing the number of clusters.

    The parameters are those of :func:`cluster`, and `options` go to :class:`~cesme.MDGMM`. Under either
    preset, the number of clusters is chosen as :func:`cluster` does by default. There is no fine level.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. For the key `k`, it writes `obs[k]`, `obs[f"{k}_confidence"]`,
        `obsm[f"X_{k}"]`, `layers[f"{k}_latent"]`, `uns[k]` and every other slot of :func:`cluster` but the
        fine level. The latent values are in units of each gene's pooled within-cluster standard deviation.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_mdgmm(300, 200, n_clusters=3, separation=1)
    >>> cesme.tl.mdgmm(adata, init="ensemble")
    >>> adata.uns["mdgmm"]["n_clusters"]
    3
    """
    estimator = make_estimator(
        MDGMM,
        options,
        n_clusters=n_clusters,
        preset=preset,
        init=init,
        min_cluster_size=min_cluster_size,
        random_state=random_state,
    )
    reading = Options(layer, use_rep, mask_var, batch_key, restrict_to, normalize, latent)
    return fit_and_write(adata, estimator, reading, key_added, copy=copy)
