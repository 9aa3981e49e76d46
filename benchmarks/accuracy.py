"""Accuracy on the labelled real sets, for docs/accuracy.md.

python benchmarks/accuracy.py DATA {sets,stability,ablation,alone,forms,bulk,features}

DATA holds the folders tissues, features, panel, paper, bulk and other; data_manifests/ says how to make them.
"""

import sys
from pathlib import Path
from unittest import mock

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from scoring import labels_of, scores, show_pairs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from suites import FOLDERS, labelled

import cesme
from cesme import benchmark
from cesme._core.data.sketch import Sketch
from cesme._core.fit import fitting
from cesme._core.tree import choice, cuts, drafts, embedding, growing, splits
from cesme.benchmark._protocol import RESOLUTIONS
from cesme.datasets import simulate_cesme

DATA = Path(sys.argv[1])


def baselines(suite: str, adata: anndata.AnnData) -> dict[str, np.ndarray]:
    """Return the recipe's labels, and those of the resolution that scores best."""
    sweep = benchmark.leiden_sweep(adata)
    tuned = max(sweep, key=lambda labels: scores(suite, adata.obs["label"], labels)["ARI"])
    return {"recipe": sweep[RESOLUTIONS.index(1)], "tuned Leiden": tuned}


def sets() -> None:
    """Both tools and both baselines on each set."""
    rows = []
    for suite, name, adata in labelled(DATA, *FOLDERS, "atlas", "large atlas"):
        truth, X = adata.obs["label"], adata.X
        labels = {
            "cesme": labels_of(X),
            "cesme, K given": labels_of(X, truth.nunique()),
            "mdgmm": labels_of(X, tool=cesme.tl.mdgmm),
        }
        if suite != "large atlas":
            labels |= baselines(suite, adata)
        about = {"suite": suite, "set": name, "classes": truth.nunique()}
        rows += [
            {**about, "method": method, **scores(suite, truth, found)} for method, found in labels.items()
        ]
    show_pairs(rows, "suite", "method")
    show_pairs([row for row in rows if row["method"] != "cesme, K given"], ["set", "classes"], "method")
    print(pd.DataFrame(rows).pivot_table("named F1", "suite", "method", sort=False).round(3).to_markdown())


def stability() -> None:
    """Agreement with the default fit after small changes."""
    rows, rng = [], np.random.default_rng(0)
    for suite, name, adata in labelled(DATA, "tissues", "atlas"):
        X = sparse.csr_matrix(adata.X, dtype=np.float32)
        usual, nudged = labels_of(X), X.copy()
        chosen = rng.random(X.nnz) < 0.01
        nudged.data[chosen] = np.nextafter(nudged.data[chosen], np.float32("inf"))
        with mock.patch.object(choice, "SEED", 1):
            reseeded = labels_of(X)
        kept = [rng.random(len(usual)) >= 0.05 for _ in range(3)]
        agreements = {
            "`random_state`": adjusted_rand_score(usual, labels_of(X, random_state=1)),
            "the tree's own seed": adjusted_rand_score(usual, reseeded),
            "5% of the cells dropped": np.mean(
                [adjusted_rand_score(usual[k], labels_of(X[k])) for k in kept]
            ),
            "a float32 step": adjusted_rand_score(usual, labels_of(nudged)),
        }
        rows += [{"suite": suite, "set": name, "change": key, "ARI": ari} for key, ari in agreements.items()]
    table = pd.DataFrame(rows).pivot_table("ARI", "change", "suite", ["mean", "min"], sort=False)
    print(table.round(3).to_markdown())


def ablation() -> None:
    """Score the default with one part removed at a time."""
    patches = {
        "default": (choice, "SEED", choice.SEED),
        "equal weights for genes": (embedding, "SHARED_POWER", 0),
        "components at their own spread": (embedding, "SPREAD_POWER", 1),
        "depth left in": (
            embedding,
            "_depth_directions",
            lambda _, weights: np.zeros((len(weights), 0), "f4"),
        ),
        "far cells not drawn in": (embedding, "FAR", 100),
        "one draft": (drafts, "DRAFT_RESOLUTIONS", (4,)),
        "no markers": (splits, "Markers", mock.Mock(of=lambda *_: None)),
        "markers never suffice": (splits, "STANDARD", splits.Standard(large=np.inf, small=np.inf)),
        "no fresh look": (growing, "CROWDED_TYPES", np.inf),
        "borders not tidied": (cuts, "TIDYING_STEPS", 0),
    }
    rows = []
    for suite, _, adata in labelled(DATA, "tissues", "panel", "paper", "atlas"):
        labels = {}
        for part, patch in patches.items():
            with mock.patch.object(*patch):
                labels[part] = labels_of(adata.X)
        rows += [
            {"variant": part, "suite": suite, **scores(suite, adata.obs["label"], found)}
            for part, found in labels.items()
        ]
    show_pairs(rows, "variant", "suite")


def alone() -> None:
    """Score the tree's own partition beside the labels that the mixture learns from it."""
    rows, start = [], fitting.start_labels

    def recorded(cells: Sketch, *arguments: object) -> np.ndarray:
        labels = start(cells, *arguments)
        found["tree alone"] = labels[np.argsort(cells.cells)]
        return labels

    for suite, _, adata in labelled(DATA, "tissues", "panel", "paper"):
        found: dict[str, np.ndarray] = {}
        with mock.patch.object(fitting, "start_labels", recorded):
            found["tree and mixture"] = labels_of(adata.X)
        rows += [
            {"variant": part, "suite": suite, **scores(suite, adata.obs["label"], labels)}
            for part, labels in found.items()
        ]
    show_pairs(rows, "variant", "suite")


def forms() -> None:
    """Score the other forms in which users hold their cells."""
    rows = []
    for suite, _, adata in labelled(DATA, "panel", "paper"):
        logged = adata.to_df().to_numpy()
        scaled = np.nan_to_num(sc.pp.scale(logged, max_value=10, copy=True))
        variable = sc.pp.highly_variable_genes(adata, n_top_genes=2000, out=True)["highly_variable"]
        inputs = {
            "log-normalised": logged,
            "scanpy's variable genes": logged[:, variable],
            "all genes, scaled": scaled,
            "variable genes, scaled": scaled[:, variable],
            "50 components of those": PCA(min(50, len(scaled) - 1), random_state=0).fit_transform(
                scaled[:, variable]
            ),
        }
        rows += [
            {"input": name, "suite": suite, **scores(suite, adata.obs["label"], labels_of(X))}
            for name, X in inputs.items()
        ]
    show_pairs(rows, "input", "suite")


def bulk() -> None:
    """Score the diagonal mixture with two clusters on the bulk sets."""
    found = [
        adjusted_rand_score(adata.obs["label"], cesme.MDGMM(2).fit(adata.X).labels_)
        for adata in map(anndata.read_h5ad, sorted((DATA / "bulk").glob("*.h5ad")))
    ]
    print(f"mean ARI {np.mean(found):.3f}")


def is_majority(obs: pd.DataFrame) -> pd.Series:
    """Tell whether each cell has its cluster's majority class."""
    return obs["label"] == obs.groupby("k", observed=True)["label"].transform(lambda labels: labels.mode()[0])


def features() -> None:
    """Markers, new cells and batches, and where the wrong cells are, for both tools."""
    zheng = anndata.read_h5ad(DATA / "panel" / "zheng_sorted3774.h5ad")
    kang, rng = anndata.read_h5ad(DATA / "other" / "kang_stim.h5ad"), np.random.default_rng(0)
    first, is_nk = rng.random(zheng.n_obs) < 0.5, (zheng.obs["label5"] == "NK cell").to_numpy()
    effect = np.where(first[:, None], rng.lognormal(0, 0.7, zheng.n_vars), 1)
    batched = anndata.AnnData(
        np.floor(zheng.X.toarray() * effect + rng.random(zheng.shape)), obs=zheng.obs.assign(batch=first)
    )
    results = {}
    for tool in (cesme.tl.cluster, cesme.tl.mdgmm):

        def fit(adata: anndata.AnnData, *args: int, tool=tool, **options: str) -> anndata.AnnData:
            return tool(adata, *args, key_added="k", copy=True, **options)

        def ari(adata: anndata.AnnData, key: str = "k") -> float:
            return adjusted_rand_score(adata.obs["label"], adata.obs[key])

        whole, half, mixed = fit(zheng), fit(zheng[first]), fit(kang, batch_key="label")
        wrong, unsure = (
            ~is_majority(whole.obs),
            whole.obs["k_confidence"].rank(pct=True, method="first") <= 0.1,
        )
        novel = cesme.tl.predict(zheng[~first], fit(zheng[first & ~is_nk]), key="k", copy=True).obs[
            "k_predicted_novel"
        ]
        top = []
        for covariance in ("aqd", "inverse_ar1"):
            adata = fit(simulate_cesme(covariance=covariance), 4)
            sizes = cesme.get.markers(adata, "k").set_index("gene")["effect_size"].abs().groupby("gene").max()
            top.append(sizes.nlargest(20).index.isin(adata.var_names[:30]).mean())
        results[tool.__name__] = {
            "wrong, least confident tenth": wrong[unsure].mean(),
            "wrong, the rest": wrong[~unsure].mean(),
            "top markers that are true, AQD": top[0],
            "top markers that are true, inverse AR(1)": top[1],
            "ARI, fitted half": ari(half),
            "ARI, predicted half": ari(
                cesme.tl.predict(zheng[~first], half, key="k", copy=True), "k_predicted"
            ),
            "withheld NK cells flagged": novel[is_nk[~first]].mean(),
            "other cells flagged": novel[~is_nk[~first]].mean(),
            "Kang: clusters": mixed.uns["k"]["n_clusters"],
            "Kang: ARI with the condition": ari(mixed),
            "ARI, clean": ari(whole),
            "ARI, batch effect": ari(fit(batched)),
            "ARI, batch effect and batch_key": ari(fit(batched, batch_key="batch")),
        }
    print(pd.DataFrame(results).round(3).to_markdown())


if __name__ == "__main__":
    sc.settings.verbosity = 0
    PARTS = (sets, stability, ablation, alone, forms, bulk, features)
    {part.__name__: part for part in PARTS}[sys.argv[2]]()
