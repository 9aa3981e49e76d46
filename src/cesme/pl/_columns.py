"""Reading a labelling from `obs`."""

import pandas as pd
from anndata import AnnData

from .._errors import name_a_few
from .._slots.reading import require_anndata


def read_labels(adata: AnnData, key: str) -> pd.Categorical:
    """Return a column of `obs` as a categorical of the values that occur in it."""
    require_anndata(adata)
    if key not in adata.obs:
        raise KeyError(
            f"adata.obs has no column {key!r}. Run the tool that writes it, or choose among: "
            f"{name_a_few(adata.obs.columns) or 'none'}."
        )
    column: pd.Series = adata.obs[key]
    if column.isna().all():
        raise ValueError(f"adata.obs[{key!r}] holds no label; at least one cell needs one.")
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any():
        raise TypeError(f"adata.obs[{key!r}] holds measurements, not labels. Draw it with sc.pl.umap.")
    return pd.Categorical(column).remove_unused_categories()


def names_of(labels: pd.Categorical) -> list[str]:
    """Return the categories as text."""
    return [str(name) for name in labels.categories]
