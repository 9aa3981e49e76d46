"""Agreement between a clustering and known classes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ._core.numeric.partitions import cross_table
from ._labels import best_matching

__all__ = ["score"]

# The F1 of a smaller class turns on one or two cells.
MIN_CLASS_SIZE = 10


def score(truth: ArrayLike, labels: ArrayLike) -> pd.Series:
    """Score a clustering against known classes: the MDGMM paper's five metrics (section 2.8), and two F1s.

    No score depends on what a cluster is called. The paper's five follow the large classes, and hardly notice
    a lost small one. The F1 scores weigh all classes alike, leaving out those under 10 cells unless all are.

    Parameters
    ----------
    truth
        The class of each cell. Cells whose class is missing are left out.
    labels
        The cluster of each cell, in the same order. Cells whose cluster is missing form one more cluster.

    Returns
    -------
    pandas.Series
        - `ari` and `nmi`: the adjusted Rand index and the normalised mutual information
        - `accuracy`: the share of cells in their class's cluster, once the two are matched one to one; the
          paper calls it MMM. The cells of a cluster that is left without a class count as wrong.
        - `mcc`: that matching's Matthews coefficient, in its multi-class form
        - `error_rate`: 1 - accuracy
        - `type_f1`: each class's best F1 with any one cluster, averaged over the classes
        - `named_f1`: the classes' mean F1 once each cluster is named after its commonest class. More clusters
          raise it, so report their number with it.

        `.attrs["n_missing"]` counts the cells left out.

    Examples
    --------
    >>> scores = cesme.metrics.score(["T", "T", "B", "B", None], [1, 1, 0, 1, 0])
    >>> float(scores["accuracy"]), scores.attrs["n_missing"]
    (0.75, 1)
    """
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    if np.ndim(truth) != 1 or np.ndim(labels) != 1 or np.shape(truth) != np.shape(labels):
        raise ValueError(
            "truth and labels must each hold one value per cell, such as two columns of adata.obs; "
            f"their shapes are {np.shape(truth)} and {np.shape(labels)}."
        )
    classes = pd.factorize(pd.Series(truth), sort=True)[0]
    known = classes >= 0
    if not known.any():
        raise ValueError("truth holds no class for any cell; at least one is needed to score against.")
    classes = classes[known]
    clusters = pd.factorize(pd.Series(labels)[known], use_na_sentinel=False)[0]

    table = cross_table(classes, clusters)
    rows, columns = best_matching(table)
    accuracy = table[rows, columns].sum() / len(classes)
    scores = pd.Series(
        {
            "ari": adjusted_rand_score(classes, clusters),
            "nmi": normalized_mutual_info_score(classes, clusters),
            "accuracy": accuracy,
            "mcc": _matthews(table, rows, columns),
            "error_rate": 1 - accuracy,
            "type_f1": _mean_f1(table),
            "named_f1": _mean_f1(table @ np.eye(len(table))[table.argmax(axis=0)], own=True),
        }
    )
    scores.attrs["n_missing"] = int((~known).sum())
    return scores


def _mean_f1(table: np.ndarray, *, own: bool = False) -> float:
    """Average each class's F1 with its best column or, if `own`, with the column of its own number."""
    sizes = table.sum(axis=1)
    f1 = 2 * table / (sizes[:, None] + table.sum(axis=0))
    scored = (sizes >= MIN_CLASS_SIZE) | (sizes.max() < MIN_CLASS_SIZE)
    return (f1.diagonal() if own else f1.max(axis=1))[scored].mean()


def _matthews(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> float:
    """Compute a matching's Matthews coefficient: eq. 20 for two classes, 0 when a side has one group."""
    if 1 in table.shape:
        return 0.0
    shares = table / table.sum()
    class_shares, cluster_shares = shares.sum(axis=1), shares.sum(axis=0)
    above_chance = shares[rows, columns].sum() - class_shares[rows] @ cluster_shares[columns]
    return above_chance / np.sqrt((1 - class_shares @ class_shares) * (1 - cluster_shares @ cluster_shares))
