"""The scikit-learn estimators."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._core.data.depth import Prepared
from ._core.data.rows import Rows
from ._core.data.scale import Scale
from ._core.data.values import Values
from ._core.numeric.softmax import softmax
from ._core.runtime.parallel import working
from ._errors import require_normalize
from ._plans import fit_rows

# Cells that the rule is learned from: a hundred for each of sixty types, and about a second of work.
SKETCH_SIZE = 6000


class _Mixture(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """What both estimators do."""

    #: The name of the estimator's plan.
    method: ClassVar[str]
    n_clusters: Any
    normalize: bool | str

    def _rows(self, X: ArrayLike, *, reset: bool) -> Rows:
        return Rows.of(validate_data(self, X, accept_sparse=True, ensure_all_finite=False, reset=reset))

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit the model to a dense or sparse matrix of cells by features. `y` is ignored."""
        require_normalize(self.normalize)
        with working(self.method):
            values = Values.of(self._rows(X, reset=True))
            prepared = Prepared.of(values, self.normalize, None)
            rows = prepared.rows
            mask, batches = np.ones(rows.shape[1], dtype=bool), np.zeros(rows.shape[0], dtype=int)
            result = fit_rows(self.method, self.get_params(), rows, mask, batches)
        self.scale_ = Scale.of(values, prepared, result.sketch)
        self.model_, self.selection_, self.selected_ = result.model, result.selection, result.selected
        self.labels_, self.n_clusters_ = result.labels, len(result.model.means)
        self.n_iter_, self.converged_ = result.convergence.n_iter, result.convergence.converged
        self.objectives_, self._n_features_out = result.convergence.objectives, result.model.axes.shape[1]
        return self

    def _apply(self, method: str, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        values = Values.of(self._rows(X, reset=False))
        rows = self.scale_.match(values, values.genes, self.normalize)
        with working(self.method):
            return rows.stack(getattr(self.model_, method), np.zeros(rows.shape[0], dtype=int))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each cell's most probable cluster. For the training cells this is `labels_`."""
        return self._apply("labels", X)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the posterior, cells by clusters. It is not calibrated."""
        return softmax(self._apply("logits", X))[0]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the discriminant coordinates, or leading principal components if there is one cluster."""
        return self._apply("coordinates", X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        # scikit-learn's checks of sparse input read this tag from anything that has `predict_proba`.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_clusters != 2)
        return tags


class CESME(_Mixture):
    """A Gaussian mixture behind learned per-gene monotone transforms, with a sparse discriminant rule.

    Options left at None take the preset's value.

    Parameters
    ----------
    n_clusters
        A number, a range of candidates, or None to choose from 1 upward (2 to 12 under the paper preset).
    preset
        `"default"`, or `"paper"` for the algorithm as published.
    init
        `"auto"` (`"tree"` by default, `"spectral"` under the paper preset), `"tree"`, `"spectral"`,
        `"kmeans"`, `"hierarchical"`, `"ensemble"`, `"random"`, or one label per cell.
    marginals
        `"conditional"` for equation 3, or `"identity"`, which gives CHIME.
    schedule
        `"nested"` for Algorithm 1, or `"one-step"` for one EM step per transform.
    penalty
        `"group"`, a group lasso at the noise level; or `"lasso"`, on the paper's schedule.
    ridge
        Added to the diagonal of the covariance.
    max_iter
        Most updates of the transform. The tree's cell types are learned in one, with no EM.
    normalize
        As in :func:`cesme.tl.cluster`: by default, counts are normalised by depth and logged.
    min_cluster_size
        Fewest cells in a cluster. The cells of a smaller one go to the next best.
    sketch_size
        Most cells that the transform and the discriminants are learned from. The tree sees three times
        as many.
    random_state
        Seed of the samples of large data, and of the papers' starts.

    Attributes
    ----------
    labels_
        Each training cell's cluster, numbered by falling size.
    n_clusters_
        The number of clusters.
    selection_
        The score of each candidate number of clusters.
    selected_
        Mask of the features that the rule uses.
    n_iter_, converged_
        The number of iterations, and whether they met the stopping rule.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.CESME().fit(adata.X).n_clusters_
    4
    """

    method = "CESME"

    def __init__(
        self,
        n_clusters: int | range | None = None,
        *,
        preset: str = "default",
        init: str | ArrayLike = "auto",
        marginals: str | None = None,
        schedule: str | None = None,
        penalty: str | None = None,
        ridge: float | None = None,
        max_iter: int | None = None,
        normalize: bool | str = "auto",
        min_cluster_size: int = 1,
        sketch_size: int = SKETCH_SIZE,
        random_state: int | None = 0,
    ) -> None:
        self.n_clusters, self.preset, self.init = n_clusters, preset, init
        self.marginals, self.schedule, self.penalty, self.ridge = marginals, schedule, penalty, ridge
        self.max_iter, self.sketch_size, self.random_state = max_iter, sketch_size, random_state
        self.normalize, self.min_cluster_size = normalize, min_cluster_size


class MDGMM(_Mixture):
    """A Gaussian mixture with diagonal covariances.

    Options left at None take the preset's value. The attributes are those of :class:`CESME`.

    Parameters
    ----------
    n_clusters
        A number, a range of candidates, or None to choose from 1 upward, as :class:`CESME` does.
    preset
        `"default"`, or `"paper"` for the printed floor and stopping rules, on all features.
    init
        `"ensemble"` (also `"auto"`), `"tree"`, `"spectral"`, `"kmeans"`, `"hierarchical"`, `"random"`, or one
        label per cell.
    prior_cells
        Imagined cells per cluster that have each feature's overall variance.
    select_genes
        Whether features that do not tell clusters apart share one mean and variance.
    max_iter
        Most EM iterations.
    normalize
        As in :func:`cesme.tl.cluster`: by default, counts are normalised by depth and logged.
    min_cluster_size
        Fewest cells in a cluster. The cells of a smaller one go to the next best.
    sketch_size
        Most cells that the mixture is started on. The tree sees three times as many.
    random_state
        Seed of the samples of large data, and of the papers' starts.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_mdgmm(300, 200, n_clusters=3, separation=1)
    >>> cesme.MDGMM(3).fit(adata.X).predict_proba(adata.X).shape
    (300, 3)
    """

    method = "MDGMM"

    def __init__(
        self,
        n_clusters: int | range | None = None,
        *,
        preset: str = "default",
        init: str | ArrayLike = "ensemble",
        prior_cells: float | None = None,
        select_genes: bool | None = None,
        max_iter: int | None = None,
        normalize: bool | str = "auto",
        min_cluster_size: int = 1,
        sketch_size: int = SKETCH_SIZE,
        random_state: int | None = 0,
    ) -> None:
        self.n_clusters, self.preset, self.init = n_clusters, preset, init
        self.prior_cells, self.select_genes = prior_cells, select_genes
        self.max_iter, self.sketch_size, self.random_state = max_iter, sketch_size, random_state
        self.normalize, self.min_cluster_size = normalize, min_cluster_size
