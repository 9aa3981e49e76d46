"""The learned transforms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.models.transform import Transform
from .._errors import name_a_few
from .._slots.owning import read_model

# A straight transform is drawn over this many within-cluster deviations beyond the clusters' means.
LINE_DEVIATIONS = 2


def transforms(adata: AnnData, genes: str | Sequence[str], key: str = "cesme") -> pd.DataFrame:
    """Return the points of some genes' transforms, between which they are straight.

    Parameters
    ----------
    adata
        The result of :func:`cesme.tl.cluster` or :func:`cesme.tl.mdgmm`. Nothing is written.
    genes
        Gene names.
    key
        The key that the tool wrote to.

    Returns
    -------
    pandas.DataFrame
        `gene`, `value` (after any normalisation) and `latent` (as in the latent layer).

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> cesme.get.transforms(adata, adata.var_names[:1])["latent"].is_monotonic_increasing
    True
    """
    saved = read_model(adata, key)
    genes = [genes] if isinstance(genes, str) else list(genes)
    transform, profile = saved.hierarchy.classifier.stages[-1].model.transform, saved.profile
    if missing := [gene for gene in genes if gene not in saved.features[: profile.means.shape[1]]]:
        raise KeyError(f"The model has no gene named {name_a_few(missing)}.")
    if not genes:
        raise ValueError("Name at least 1 gene.")
    tables = []
    for gene in genes:
        place = np.flatnonzero(saved.features == gene)[:1]
        if isinstance(transform, Transform):
            values = transform.subset(place).knots.values
        else:
            means, reach = profile.means[:, place], LINE_DEVIATIONS * np.sqrt(profile.variances[:, place])
            values = np.array([(means - reach).min(), (means + reach).max()])
        latent = transform.subset(place)(values[:, None])[:, 0]
        tables.append(pd.DataFrame({"gene": gene, "value": values, "latent": latent}))
    return pd.concat(tables, ignore_index=True)
