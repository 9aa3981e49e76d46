"""Accuracy on labelled sets, the ablation, and the robustness checks of docs/accuracy.md.

python benchmarks/accuracy.py DATA {sets,ablation,constants,perturbed,forms,many,seeds,simulations,features}

DATA holds the folders paper, panel, bulk and other; data_manifests/ says how to rebuild them.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import combinations, product
from pathlib import Path
from unittest import mock

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import cesme
from cesme import CESME, MDGMM, benchmark
from cesme._core.data.rows import Rows
from cesme._core.data.sketch import draw_sketch
from cesme._core.tree import choice, embedding, groups
from cesme._core.tree import merging as tree
from cesme.datasets import simulate_cesme, simulate_mdgmm

DATA = Path(sys.argv[1])
TRANSFORMS = ("exp", "t", "cube", "identity", "combination")


def labelled(shuffle: int = 0) -> Iterator[tuple[str, str, anndata.AnnData]]:
    """Yield the suite, name and prepared cells of each single-cell set."""
    for suite in ("paper", "panel"):
        for path in sorted((DATA / suite).glob("*.h5ad")):
            yield suite, path.stem, benchmark.prepare(anndata.read_h5ad(path), shuffle=shuffle)


def score(suite: str, truth: pd.Series, labels: np.ndarray) -> float:
    """Return accuracy for the paper's sets and ARI for the others."""
    return cesme.metrics.score(truth.to_numpy(), labels)["accuracy" if suite == "paper" else "ari"]


def show(rows: list[dict], index: list[str]) -> pd.DataFrame:
    """Print and return the mean of each column by `index`."""
    table = pd.DataFrame(rows).groupby(index, sort=False).mean(numeric_only=True)
    print(table.round(3).to_markdown(), end="\n\n", flush=True)
    return table


def sets() -> None:
    """Both models and both baselines on each set, over three shuffles."""
    rows = []
    for suite, name, adata in (entry for shuffle in range(3) for entry in labelled(shuffle)):
        truth, X = adata.obs["label"], adata.X
        chosen, sweep = CESME().fit(X), benchmark.leiden_sweep(adata)
        labels = {
            "cesme": chosen.labels_,
            "cesme, K given": CESME(truth.nunique()).fit(X).labels_,
            "mdgmm": MDGMM().fit(X).labels_,
            "mdgmm, K given": MDGMM(truth.nunique()).fit(X).labels_,
            "recipe": benchmark.scanpy_recipe(adata),
        }
        scores = {method: score(suite, truth, found) for method, found in labels.items()}
        scores["tuned Leiden"] = max(score(suite, truth, found) for found in sweep)
        rows.append(
            {"suite": suite, "set": name, "classes": truth.nunique(), "K": chosen.n_clusters_, **scores}
        )
    show(rows, ["suite", "set"])
    show(rows, ["suite"])


def start_only(X: np.ndarray) -> np.ndarray:
    """Return the default start, with no model fitted to it."""
    sketch = draw_sketch(Rows.of(X), np.ones(X.shape[1], bool), np.zeros(X.shape[0], int), X.shape[0], 0)
    found = choice.Chooser(sketch, None, np.random.default_rng(0)).choice
    return found.labels(found.best(None))[np.argsort(sketch.cells)]


def ablation() -> None:
    """Score the default with one part removed at a time."""
    patches = {
        "no reweighting of genes": (embedding, "_neighbor_agreement", lambda m, *_: np.ones(m.shape[1])),
        "no removal of each cell's level": (embedding, "has_depth", lambda *_: False),
        "no tempering": (embedding.Embedding, "shrunk", property(lambda self: self.points)),
        "no rare groups": (groups, "RARE_SHARE", 0),
        "no test of reality": (choice, "is_real", lambda *_: True),
    }
    rows = []
    for suite, _, adata in labelled():
        X, truth = adata.X, adata.obs["label"]
        default = CESME().fit(X)
        labels = {
            "default": default.labels_,
            "start alone, no EM": start_only(X),
            "identity transform": CESME(marginals="identity").fit(X).labels_,
            "Algorithm 2's start at the same K": CESME(default.n_clusters_, init="spectral").fit(X).labels_,
        }
        for part, patch in patches.items():
            with mock.patch.object(*patch):
                labels[part] = CESME().fit(X).labels_
        rows += [{"variant": part, suite: score(suite, truth, found)} for part, found in labels.items()]
    for transform, seed in product(("exp", "cube"), range(5)):
        adata = simulate_cesme(scale="calibrated", transform=transform, random_state=seed)
        X, truth = adata.X, adata.obs["label"]
        sketch = draw_sketch(Rows.of(X), np.ones(800, bool), np.zeros(400, int), 400, 0)
        start = choice.Chooser(sketch, np.array([4]), np.random.default_rng(0)).choice.labels(4)
        labels = {
            "default": CESME(4).fit(X).labels_,
            "start alone, no EM": start[np.argsort(sketch.cells)],
            "identity transform": CESME(4, marginals="identity").fit(X).labels_,
        }
        with mock.patch.object(choice, "normal_scores", lambda _: None):
            labels["no feature view"] = CESME(4).fit(X).labels_
        rows += [
            {"variant": part, "simulation": score("paper", truth, found)} for part, found in labels.items()
        ]
    show(rows, ["variant"])


def constants() -> None:
    """Choose the tree's threshold and powers with each set left out in turn."""
    shipped = tuple(tree.POWERS)
    options = [
        shipped,
        *(tuple(np.add(shipped, step * unit)) for unit in np.eye(5, dtype=int)[:4] for step in (-1, 1)),
    ]
    rows = []
    for suite, name, adata in labelled():
        X = adata.X
        sketch = draw_sketch(Rows.of(X), np.ones(X.shape[1], bool), np.zeros(X.shape[0], int), X.shape[0], 0)
        view, truth = (
            embedding.expression_view(sketch, np.random.default_rng(0)),
            adata.obs["label"].iloc[sketch.cells],
        )
        for powers, threshold in product(options, choice.DISTINCT + np.arange(-4, 5)):
            with ExitStack() as stack:
                stack.enter_context(mock.patch.object(tree, "POWERS", np.array(powers)))
                stack.enter_context(mock.patch.object(choice, "DISTINCT", threshold))
                found = choice.Chooser(sketch, None, np.random.default_rng(0)).grow(view)
            value = score(suite, truth, found.labels(found.best(None)))
            rows.append(
                {"suite": suite, "set": name, "powers": powers, "threshold": threshold, "score": value}
            )
    table = pd.DataFrame(rows)
    own = table[table["powers"] == shipped]
    print(own.pivot_table("score", "suite", "threshold").round(3).to_markdown(), end="\n\n")
    wide = table.pivot_table("score", ["powers", "threshold"], "set")
    left_out = pd.Series(
        {name: wide[name].iloc[wide.drop(columns=name).mean(axis=1).argmax()] for name in wide}
    )
    print("left out:", left_out.groupby(table.groupby("set")["suite"].first()).mean().round(3).to_dict())


def perturbed() -> None:
    """Score the panel with half of the cells, and its count sets with a third of the counts."""
    rows, rng = [], np.random.default_rng(0)
    for path in sorted((DATA / "panel").glob("*.h5ad")):
        adata = anndata.read_h5ad(path)
        variants = {"half of the cells": adata[rng.random(adata.n_obs) < 0.5].copy()}
        counts = sparse.csr_matrix(adata.X)
        if (counts.data % 1 == 0).all():
            counts.data = rng.binomial(counts.data.astype(int), 1 / 3).astype(np.float32)
            variants["a third of the counts"] = anndata.AnnData(counts, obs=adata.obs)[
                counts.sum(axis=1).A1 > 5
            ]
        for name, variant in variants.items():
            variant = benchmark.prepare(variant)
            truth = variant.obs["label"]
            rows.append(
                {
                    "change": name,
                    "cesme": score("panel", truth, CESME().fit(variant.X).labels_),
                    "recipe": score("panel", truth, benchmark.scanpy_recipe(variant)),
                    "tuned Leiden": max(
                        score("panel", truth, found) for found in benchmark.leiden_sweep(variant)
                    ),
                }
            )
    show(rows, ["change"])


def forms() -> None:
    """Score the other forms in which users hold their cells."""
    rows = []
    for suite, _, adata in labelled():
        logged = adata.to_df().to_numpy()
        scaled = np.nan_to_num(sc.pp.scale(logged, max_value=10, copy=True))
        variable = sc.pp.highly_variable_genes(adata, n_top_genes=2000, inplace=False)["highly_variable"]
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
            {"input": name, suite: score(suite, adata.obs["label"], CESME().fit(X).labels_)}
            for name, X in inputs.items()
        ]
    show(rows, ["input"])


def related_types(n_types: int, n_cells: int = 6000, n_genes: int = 2000) -> anndata.AnnData:
    """Simulate counts of types in five families. A family alters 10% of the genes, and a type 4%."""
    rng = np.random.default_rng(0)

    def effects(count: int, share: float) -> np.ndarray:
        return rng.lognormal(0, 1.5, (count, n_genes)) ** (rng.random((count, n_genes)) < share)

    rates = (
        rng.lognormal(-1.5, 1.3, n_genes) * effects(5, 0.1)[np.arange(n_types) % 5] * effects(n_types, 0.04)
    )
    truth = rng.choice(n_types, n_cells, p=rng.dirichlet(np.full(n_types, 3)))
    adata = anndata.AnnData(
        rng.poisson(rates[truth] * rng.lognormal(0, 0.3, (n_cells, 1))).astype(np.float32)
    )
    adata.obs["label"] = truth
    return benchmark.prepare(adata)


def pooled_panel(n_cells: int = 400, n_genes: int = 950) -> anndata.AnnData:
    """Stack the panel's sets as one atlas, matching their most variable genes by the rank of the mean."""
    parts = {}
    for suite, name, adata in labelled():
        if suite == "panel":
            values = adata[:n_cells].to_df()
            values = values[values.var().nlargest(n_genes).index]
            parts[name] = anndata.AnnData(values.to_numpy()[:, np.argsort(values.mean().to_numpy())])
            parts[name].obs["label"] = [f"{name} {label}" for label in adata.obs["label"][:n_cells]]
    return anndata.concat(parts, index_unique="-")


def joined_by_name() -> anndata.AnnData:
    """Join five of the panel's sets on their shared gene symbols, and normalise them together."""
    names = ("baron_mouse1", "camp_brain", "yan", "zheng_sorted3774", "cellbench_celseq2_5cl")
    parts = {name: anndata.read_h5ad(DATA / "panel" / f"{name}.h5ad") for name in names}
    symbols = {ensembl: symbol for symbol, ensembl in parts["zheng_sorted3774"].var["ensembl"].items()}
    for name, part in parts.items():
        part.var_names = [symbols.get(gene, gene).upper() for gene in part.var_names]
        part.var_names_make_unique()
        part.obs["label"] = [f"{name} {label}" for label in part.obs["label"]]
    return benchmark.prepare(anndata.concat(parts, index_unique="-"))


def many() -> None:
    """Score data with dozens of types."""
    rows = []
    atlases = {f"simulated, {count} types": related_types(count) for count in (20, 40, 70)}
    atlases |= {"five sets, joined by gene name": joined_by_name(), "the panel, pooled": pooled_panel()}
    for name, adata in atlases.items():
        truth, found = adata.obs["label"], CESME().fit(adata.X)
        labels = {
            "cesme": found.labels_,
            "cesme, K given": CESME(truth.nunique()).fit(adata.X).labels_,
            "recipe": benchmark.scanpy_recipe(adata),
        }
        scores = {method: score("panel", truth, each) for method, each in labels.items()}
        rows.append({"data": name, "classes": truth.nunique(), "K": found.n_clusters_, **scores})
    show(rows, ["data"])


def n_found(X: np.ndarray) -> int:
    """Return the number of clusters that the tool finds, normalising counts."""
    return cesme.tl.cluster(anndata.AnnData(X), copy=True).uns["cesme"]["n_clusters"]


def seeds() -> None:
    """Agreement between seeds, data with no clusters, and a rare type."""
    agreement = [
        adjusted_rand_score(*pair)
        for _, _, adata in labelled()
        for pair in combinations([CESME(random_state=seed).fit(adata.X).labels_ for seed in range(3)], 2)
    ]
    print(f"ARI between seeds: {np.mean(agreement):.3f}")
    rows = []
    for n_cells, seed in product((200, 5000), range(20)):
        rng, shape = np.random.default_rng(seed), (n_cells, 1000)
        rates = rng.lognormal(-1, 1.5, shape[1])
        nulls = {
            "Gaussian": rng.normal(size=shape),
            "Poisson": rng.poisson(rates, shape),
            "log-normal": rng.lognormal(size=shape),
            "two depths": rng.poisson(rates * rng.choice([1, 4], (n_cells, 1))),
        }
        rows.append({"cells": n_cells, **{name: n_found(X) == 1 for name, X in nulls.items()}})
        if n_cells == 5000 and seed < 5:
            adata = anndata.AnnData(nulls["Poisson"])
            adata.X[:50, :20] += rng.poisson(5, (50, 20))
            labels = cesme.tl.cluster(adata, copy=True).obs["cesme"]
            rows[-1]["rare type's ARI"] = adjusted_rand_score(np.arange(n_cells) < 50, labels)
    show(rows, ["cells"])


def paper_preset_accuracy(adata: anndata.AnnData) -> float:
    """Return the published algorithm's accuracy; a refusal counts as one cluster."""
    try:
        labels = CESME(4, preset="paper").fit(adata.X).labels_
    except ValueError:
        labels = np.zeros(adata.n_obs)
    return score("paper", adata.obs["label"], labels)


def simulations() -> None:
    """Both papers' simulations, and the bulk sets."""
    rows = []
    for scale, covariance, transform, seed in product(
        ("printed", "calibrated"), ("aqd", "inverse_ar1"), TRANSFORMS, range(20)
    ):
        setting = {"scale": scale, "covariance": covariance, "transform": transform}
        weaker = simulate_cesme(**setting, signal=2, random_state=seed)
        rows.append({**setting, "K=4 chosen": float(CESME().fit(weaker.X).n_clusters_ == 4)})
        if seed < 10:
            adata = simulate_cesme(**setting, random_state=seed)
            rows[-1] |= {
                "default": score("paper", adata.obs["label"], CESME(4).fit(adata.X).labels_),
                "paper preset": paper_preset_accuracy(adata),
                "Bayes": score("paper", adata.obs["label"], adata.obs["bayes"]),
            }
    show(rows, ["scale", "covariance", "transform"])
    rows = []
    for adata in (simulate_mdgmm(random_state=seed) for seed in range(10)):
        found = {"default": MDGMM(4).fit(adata.X).labels_, "Bayes": adata.obs["bayes"]}
        rows.append({"data": "simulation", **{k: score("", adata.obs["label"], v) for k, v in found.items()}})
    for adata in map(anndata.read_h5ad, sorted((DATA / "bulk").glob("*.h5ad"))):
        rows.append({"data": "bulk", "default": score("", adata.obs["label"], MDGMM(2).fit(adata.X).labels_)})
    show(rows, ["data"])


def is_right(obs: pd.DataFrame) -> pd.Series:
    """Tell whether each cell has its cluster's majority class."""
    return obs["label"] == obs.groupby("k", observed=True)["label"].transform(lambda labels: labels.mode()[0])


def features() -> None:
    """Confidence, markers, new cells and batches, for both tools."""
    zheng = anndata.read_h5ad(DATA / "panel" / "zheng_sorted3774.h5ad")
    kang, rng = anndata.read_h5ad(DATA / "other" / "kang_stim.h5ad"), np.random.default_rng(0)
    first, is_b = rng.random(zheng.n_obs) < 0.5, (zheng.obs["label5"] == "B cell").to_numpy()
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

        obs = [
            fit(simulate_cesme(scale="calibrated", transform="identity", random_state=s), 4).obs
            for s in range(10)
        ]
        confidence = np.concatenate([table["k_confidence"] for table in obs])
        gaps = pd.Series(confidence - np.concatenate(list(map(is_right, obs))))
        whole, half, mixed = fit(zheng), fit(zheng[first]), fit(kang, batch_key="label")
        wrong, unsure = ~is_right(whole.obs), whole.obs["k_confidence"].rank(pct=True, method="first") <= 0.1
        novel = cesme.tl.predict(zheng[~first], fit(zheng[first & ~is_b]), key="k", copy=True).obs[
            "k_predicted_novel"
        ]
        top = []
        for covariance in ("aqd", "inverse_ar1"):
            adata = fit(simulate_cesme(covariance=covariance), 4)
            sizes = cesme.get.markers(adata, "k").set_index("gene")["score"].abs().groupby("gene").max()
            top.append(sizes.nlargest(20).index.isin(adata.var_names[:30]).mean())
        results[tool.__name__] = {
            "calibration error": gaps.groupby(np.floor(confidence * 10)).sum().abs().sum() / len(gaps),
            "wrong, least confident tenth": wrong[unsure].mean(),
            "wrong, the rest": wrong[~unsure].mean(),
            "top markers that are true, AQD": top[0],
            "top markers that are true, inverse AR(1)": top[1],
            "ARI, fitted half": ari(half),
            "ARI, predicted half": ari(
                cesme.tl.predict(zheng[~first], half, key="k", copy=True), "k_predicted"
            ),
            "withheld B cells flagged": novel[is_b[~first]].mean(),
            "other cells flagged": novel[~is_b[~first]].mean(),
            "Kang: clusters": mixed.uns["k"]["n_clusters"],
            "Kang: ARI with the condition": ari(mixed),
            "ARI, clean": ari(whole),
            "ARI, batch effect": ari(fit(batched)),
            "ARI, batch effect and batch_key": ari(fit(batched, batch_key="batch")),
        }
    print(pd.DataFrame(results).round(3).to_markdown())


if __name__ == "__main__":
    PARTS = (sets, ablation, constants, perturbed, forms, many, seeds, simulations, features)
    {part.__name__: part for part in PARTS}[sys.argv[2]]()
