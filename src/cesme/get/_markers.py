"""Marker genes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.fit.profile import of_the_others, standardized_differences
from .._slots.names import cluster_names
from .._slots.owning import read_model


def markers(adata: AnnData, key: str = "cesme") -> pd.DataFrame:
    """Return how each gene sets each cluster apart from the other cells, best first in each cluster.

    There are no p-values: the clusters came from these same data, so any test would be far too eager.

    Parameters
    ----------
    adata
        The result of :func:`cesme.tl.cluster` or :func:`cesme.tl.mdgmm`. Nothing is written.
    key
        The key that the tool wrote to.

    Returns
    -------
    pandas.DataFrame
        One row per cluster and fitted gene, and none if there is one cluster:

        - `cluster` and `gene`
        - `score`: Cohen's d of the model's latent values; negative for a gene that the cluster lacks
        - `effect_size`: Cohen's d of the values that were clustered
        - `fraction_in` and `fraction_out`: the shares of cells that express the gene; NaN for scaled data
        - `selected`: whether the rule uses the gene

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> cesme.get.markers(adata).groupby("cluster", observed=True).head(2).shape
    (8, 7)
    """
    saved = read_model(adata, key)
    profile, names = saved.profile, cluster_names(adata, key, saved)
    fitted = profile.fitted if len(names) > 1 else profile.fitted[:0]
    genes = fitted[np.argsort(-profile.scores[:, fitted], axis=1, kind="stable")].ravel()
    clusters = np.repeat(np.arange(len(names)), len(fitted))
    columns = {
        "score": profile.scores,
        "effect_size": standardized_differences(profile.sizes, profile.means, profile.variances),
        "fraction_in": profile.fractions,
        "fraction_out": of_the_others(profile.sizes, profile.fractions).clip(0, 1),
    }
    # Clusters that were merged under one name keep their own rows, told apart by their numbers.
    shared = pd.Index(names).duplicated(keep=False)
    names[shared] = [
        f"{name} ({number})" for name, number in zip(names[shared], saved.clusters[shared], strict=True)
    ]
    return pd.DataFrame(
        {
            "cluster": pd.Categorical.from_codes(clusters, list(names)),
            "gene": saved.features[genes],
            **{name: table[clusters, genes] for name, table in columns.items()},
            "selected": np.isin(genes, saved.model.genes),
        }
    )
