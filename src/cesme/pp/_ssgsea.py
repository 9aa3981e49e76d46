"""Single-sample gene set enrichment."""

import csv
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats

from .._core.data.blocks import dense
from .._core.runtime.parallel import thread_map
from .._errors import name_a_few, require_count
from .._slots.matrices import read_matrix
from .._slots.owning import column_records

# The power of a gene's rank that weighs it, as in Barbie et al. 2009.
RANK_POWER = 0.25
# Samples that are made dense and ranked at a time.
BLOCK_ROWS = 200


def ssgsea(
    adata: AnnData,
    gene_sets: str | PathLike | Mapping[str, Iterable[str]],
    *,
    min_size: int = 2,
    layer: str | None = None,
) -> AnnData:
    """Score each sample on each pathway by single-sample gene set enrichment analysis (ssGSEA).

    The score is the sum of the running statistic over a sample's ranked genes, averaged over all orders of
    tied genes. With no ties it is gseapy's enrichment score. It does not depend on the other samples, or on
    the names or the order of the genes.

    Parameters
    ----------
    adata
        Samples by genes, in memory. `var_names` must be unique and spelled as in the gene sets.
    gene_sets
        The path of a GMT file, or a dict from each pathway's name to its genes.
    min_size
        Leave out the pathways with fewer genes than this in the data.
    layer
        Read this layer in place of `X`.

    Returns
    -------
    anndata.AnnData
        A new object of samples by pathways, with the scores in `X`, a copy of `obs`, and in `var["n_genes"]`
        the number of each pathway's genes that were found. `adata` is not changed.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_mdgmm(50, 20)
    >>> cesme.pp.ssgsea(adata, {"first": ["0", "1", "2"], "last": ["18", "19"]}).shape
    (50, 2)
    """
    require_count("min_size", min_size, 1)
    matrix = read_matrix(adata, layer)
    members = _members(gene_sets if isinstance(gene_sets, Mapping) else read_gmt(gene_sets), adata, min_size)
    sizes = np.array([len(genes) for genes in members.values()])
    sets = sparse.csc_array(
        (np.ones(sizes.sum()), np.concatenate(list(members.values())), np.r_[0, sizes.cumsum()]),
        (adata.n_vars, len(sizes)),
    )
    starts = range(0, adata.n_obs, BLOCK_ROWS)
    scores = np.vstack(
        list(thread_map(lambda start: _scores(dense(matrix[start : start + BLOCK_ROWS]), sets), starts))
    )
    var = pd.DataFrame({"n_genes": sizes}, index=list(members))
    return AnnData(scores, obs=adata.obs.copy(), var=var, uns=column_records(adata))


def _scores(values: np.ndarray, sets: sparse.csc_array) -> np.ndarray:
    """Sum the running statistic in closed form: the gene of rank r, from the lowest, counts in r steps."""
    ranks = stats.rankdata(values.astype(np.float64), axis=1)
    weights = ranks**RANK_POWER
    misses = (ranks.sum(axis=1, keepdims=True) - ranks @ sets) / (len(ranks.T) - sets.sum(axis=0))
    return (weights * ranks) @ sets / (weights @ sets) - misses


def read_gmt(path: str | PathLike) -> dict[str, list[str]]:
    """Read a GMT file: on each line a name, a description and the genes, separated by tabs."""
    gene_sets: dict[str, list[str]] = {}
    for number, line in enumerate(Path(path).read_text(encoding="utf-8-sig").split("\n"), start=1):
        if not line.strip():
            continue
        name, *rest = (field.strip() for field in next(csv.reader([line], delimiter="\t")))
        if not name or not rest:
            raise ValueError(
                f"Line {number} of {path} is not GMT, which has a name, a description and the genes, "
                f"separated by tabs. It starts with {line[:40]!r}."
            )
        if name in gene_sets:
            raise ValueError(f"Line {number} of {path} repeats the gene set {name!r}; rename or remove it.")
        gene_sets[name] = [gene for gene in rest[1:] if gene]
    return gene_sets


def _members(gene_sets: Mapping[str, Iterable[str]], adata: AnnData, min_size: int) -> dict[str, list[int]]:
    """Return the positions of the genes of each set that can be scored."""
    genes = adata.var_names
    repeated = genes[genes.duplicated()].unique()
    if len(repeated):
        raise ValueError(
            f"Gene sets cannot be matched to repeated gene names: {name_a_few(repeated)}. "
            "Merge those genes, or call adata.var_names_make_unique()."
        )
    position = {gene: index for index, gene in enumerate(genes)}
    members = {}
    for name, wanted in gene_sets.items():
        if isinstance(wanted, str):
            raise TypeError(f"The gene set {name!r} must be a list of gene names, not one string.")
        found = sorted({position[gene] for gene in map(str, wanted) if gene in position})
        if min_size <= len(found) < len(genes):  # a set of every gene has nothing to be enriched against
            members[str(name)] = found
    if not members:
        raise ValueError(
            f"No gene set holds at least {min_size} of the data's genes without holding them all. Check "
            f"that the sets use the same kind of name as adata.var_names: {name_a_few(genes)}."
        )
    return members
