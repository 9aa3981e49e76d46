"""The methods that each experiment runs, under the names that its tables show."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import special, stats

import cesme

from . import methods
from ._protocol import dense_values, leiden_sweep, scanpy_recipe
from ._runner import Method, Outcome

PRESETS = ("default", "paper")
AT_PRINTED_K = "CESME (paper), printed K"
#: The candidates of the CESME paper's section 4.2.
SIMULATION_CANDIDATES = range(2, 9)
MDGMM_STARTS = ("ensemble", "hierarchical", "kmeans", "random")
#: Prediction strength cannot afford to tune sparse K-means in every half, so the bound is this share of
#: sqrt(p): the middle of what tuning gives on the paper's six sets.
FIXED_BOUND_SHARE = 0.6


def _fit(model: Any, adata: AnnData) -> Outcome:
    model.set_params(random_state=adata.uns["seed"]).fit(adata.X)
    columns = {"n_genes": model.selected_.sum(), "n_iter": model.n_iter_, "converged": model.converged_}
    return Outcome(model.labels_, {name: int(value) for name, value in columns.items()})


def _cesme(adata: AnnData, n_clusters: int | range | None, **options: Any) -> Outcome:
    return _fit(cesme.CESME(n_clusters, **options), adata)


def _cesme_choosing(adata: AnnData, _: int, *, candidates: range | None = None, **options: Any) -> Outcome:
    return _cesme(adata, candidates, **options)


def _chime(adata: AnnData, n_clusters: int | None) -> np.ndarray:
    return methods.chime(dense_values(adata), n_clusters, random_state=adata.uns["seed"])


def at_printed_k(n_clusters: int) -> Method:
    """Return the paper preset at the number of clusters that Table 2 prints."""
    return Method(AT_PRINTED_K, lambda adata, _: _cesme(adata, n_clusters, preset="paper"))


def _mdgmm(adata: AnnData, n_clusters: int, **options: Any) -> Outcome:
    return _fit(cesme.MDGMM(n_clusters, **options), adata)


def _tool_labels(tool: Callable[..., Any], adata: AnnData, **options: Any) -> np.ndarray:
    tool(adata, key_added="found", **options)
    return adata.obs["found"].cat.codes.to_numpy()


def _in_both_presets(name: str, cluster: Callable[..., Outcome], **options: Any) -> list[Method]:
    return [Method(f"{name} ({preset})", partial(cluster, preset=preset, **options)) for preset in PRESETS]


def _kmeans(X: np.ndarray, n_clusters: int) -> np.ndarray:
    return methods.kmeans(X, n_clusters).labels


def _sparse_kmeans(X: np.ndarray, n_clusters: int) -> np.ndarray:
    return methods.sparse_kmeans(X, n_clusters).labels


def _sparse_prediction_strength(X: np.ndarray) -> int:
    bound = 1 + FIXED_BOUND_SHARE * np.sqrt(X.shape[1])
    return methods.prediction_strength(X, cluster=partial(methods.sparse_kmeans, bound=bound))


def _given_k(name: str, cluster: Callable[[np.ndarray, int], np.ndarray]) -> Method:
    return Method(name, lambda adata, n_clusters: cluster(dense_values(adata), n_clusters))


def _with_rule(
    name: str, cluster: Callable[[np.ndarray, int], np.ndarray], rule: Callable[[np.ndarray], int]
) -> Method:
    return _given_k(name, lambda X, _: cluster(X, rule(X)))


def _rule(name: str, rule: Callable[[np.ndarray, range], int], view: Callable[..., np.ndarray]) -> Method:
    def choose(adata: AnnData, _: int) -> Outcome:
        return Outcome(columns={"n_clusters": rule(view(adata), SIMULATION_CANDIDATES)})

    return Method(name, choose)


def _normal_scores(adata: AnnData) -> np.ndarray:
    """Return CESME's transform for one cluster, so that K-means is not undone by skewed values."""
    return special.ndtri(stats.rankdata(dense_values(adata), axis=0) / (adata.n_obs + 1))


def _started_by(name: str, start: Callable[[np.ndarray, int], np.ndarray]) -> list[Method]:
    def cluster(adata: AnnData, n_clusters: int, preset: str) -> Outcome:
        return _cesme(adata, n_clusters, preset=preset, init=start(dense_values(adata), n_clusters))

    return _in_both_presets(name, cluster)


def clusterr_starts(fit: Callable[[np.ndarray, int, str], tuple[np.ndarray, float]]) -> list[Method]:
    """Return ClusterR's two starts, run by an open R process and timed inside it."""

    def cluster(adata: AnnData, n_clusters: int, init: str) -> Outcome:
        labels, seconds = fit(dense_values(adata), n_clusters, init)
        return Outcome(labels, {"seconds": seconds})

    return [Method(f"{init} (ClusterR)", partial(cluster, init=init)) for init in ("kmeans", "random")]


TABLE_2 = [
    *_in_both_presets("CESME", _cesme_choosing),
    Method("Seurat", lambda adata, _: _tool_labels(cesme.tl.seurat_leiden, adata)),
    _with_rule("IF-PCA", methods.if_pca, methods.rank_detection),
    _given_k("SA", lambda X, _: methods.significance_clustering(X)),
    _with_rule("K-means", _kmeans, methods.prediction_strength),
    _with_rule("SK-means", _sparse_kmeans, _sparse_prediction_strength),
    Method("CHIME", lambda adata, _: _chime(adata, None)),
    _with_rule("SC", methods.spectral_clustering, methods.eigengap),
    _given_k("Sincera", lambda X, _: methods.sincera(X)),
    _with_rule("SSC", methods.sparse_spectral_clustering, methods.eigenvalue_ratio),
]

ON_OBSERVED = [
    *_in_both_presets("CESME", _cesme),
    Method("CHIME", _chime),
    _given_k("SK-means", _sparse_kmeans),
    _given_k("IF-PCA", methods.if_pca),
    _given_k("SC", methods.spectral_clustering),
    _given_k("SSC", methods.sparse_spectral_clustering),
]
BAYES = Method("Bayes rule", lambda adata, _: adata.obs["bayes"])
ON_LATENT = [*_in_both_presets("CESME-oracle", _cesme, marginals="identity"), BAYES]

RULES_FOR_K = [
    *_in_both_presets("CESME", _cesme_choosing, candidates=SIMULATION_CANDIDATES),
    _rule("Gap statistic", methods.gap_statistic, _normal_scores),
    _rule("Prediction strength", methods.prediction_strength, _normal_scores),
    _rule("Rank detection", methods.rank_detection, dense_values),
    _rule("Eigenvalue ratio", methods.eigenvalue_ratio, dense_values),
]

CESME_STARTS = [
    *_in_both_presets("Algorithm 2", _cesme, init="spectral"),
    *_started_by("K-means", _kmeans),
    *_started_by("SK-means", _sparse_kmeans),
    *_started_by("SC", methods.spectral_clustering),
    *_started_by("SC-approx", partial(methods.spectral_clustering, n_init=1)),
    Method("Own start (default)", partial(_cesme, preset="default")),
]
SCHEDULES = [
    *_in_both_presets("nested", _cesme, schedule="nested"),
    *_in_both_presets("one-step", _cesme, schedule="one-step"),
]

MDGMM = [
    Method(f"{init} ({preset})", partial(_mdgmm, preset=preset, init=init))
    for preset in PRESETS
    for init in MDGMM_STARTS
]

PANEL = [
    Method("cesme", lambda adata, _: _tool_labels(cesme.tl.cluster, adata)),
    Method("cesme, K given", lambda adata, k: _tool_labels(cesme.tl.cluster, adata, n_clusters=k)),
    Method("mdgmm", lambda adata, _: _tool_labels(cesme.tl.mdgmm, adata)),
    Method("scanpy recipe", lambda adata, _: scanpy_recipe(adata)),
    Method("tuned Leiden", lambda adata, _: leiden_sweep(adata)),
]
