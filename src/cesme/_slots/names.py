"""What a stored model's clusters are called now."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._saved import SavedModel
from .reading import read_column


def cluster_names(adata: AnnData, key: str, saved: SavedModel) -> np.ndarray:
    """Return what each of the model's clusters is called now, after any renaming, merging or reordering."""
    names = saved.clusters.copy()
    if key not in list(adata.obs):
        return names
    current = pd.Categorical(read_column(adata, "obs", key))
    if f"{key}_proba" not in adata.obsm:
        in_place = len(current.categories) == len(names) and set(current.categories) != set(names)
        return current.categories.to_numpy(dtype=object) if in_place else names
    posterior = np.asarray(adata.obsm[f"{key}_proba"])
    known = ~np.isnan(posterior[:, 0]) & (current.codes >= 0)
    clusters, codes = posterior[known].argmax(axis=1), current.codes[known]
    for cluster in np.unique(clusters):
        names[cluster] = current.categories[np.bincount(codes[clusters == cluster]).argmax()]
    return names
