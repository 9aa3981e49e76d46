"""Every public function beside its peer, for docs/speed.md.

python benchmarks/speed.py DATA {tools,sizes,million,tree,functions,diagonal,startup}

DATA holds the labelled sets. Run nothing else meanwhile.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import recipe
import scanpy as sc
from inputs import resampled
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from suites import labelled, large_atlas
from timing import header, measure, report

import cesme
from cesme._core.data.rows import Rows
from cesme._core.fit import starting
from cesme._core.models.diagonal.em import DiagonalEM
from cesme._core.numeric.partitions import one_hot
from cesme._core.starts import named
from cesme._presets import MDGMM_PRESETS

DATA = Path(sys.argv[1])
PBMC = DATA / "panel" / "pbmc4k.h5ad"
TOOLS = cesme.tl.cluster, cesme.tl.mdgmm


def recipe_seconds(adata: anndata.AnnData) -> float:
    """Time the warm scanpy recipe."""
    return recipe.fastest(adata)[0]


def warm_up() -> None:
    """Let both sides compile."""
    adata = resampled(PBMC, 9000)
    for call in (recipe.fastest, *TOOLS):
        call(adata)


def with_markers(adata: anndata.AnnData) -> None:
    """Find both levels, and the markers of the first."""
    cesme.tl.cluster(adata)
    cesme.get.markers(adata)


def tools() -> None:
    """Both tools against the recipe, on real sets with all their genes."""
    warm_up()
    rows = []
    for suite, name, adata in labelled(DATA, "tissues", "atlas", "large atlas", "panel", "paper"):
        seconds, graph = recipe.fastest(adata)
        ours, flat = (measure(partial(tool, adata)).warm for tool in TOOLS)
        row = {"suite": suite, "set": name, "cells": adata.n_obs, "genes": adata.n_vars, "recipe, s": seconds}
        row |= {"`tl.cluster`, s": ours, "ratio": seconds / ours, "`tl.mdgmm`'s ratio": seconds / flat}
        if suite == "tissues":
            peer, own = (
                measure(call).warm
                for call in (partial(recipe.with_markers, adata, graph), partial(with_markers, adata))
            )
            row["ratio with markers"] = peer / own
        rows.append(row)
    print(pd.DataFrame(rows).replace(np.nan, None).to_markdown(index=False, missingval="", floatfmt=".2f"))


def sizes() -> None:
    """Both tools against the recipe, on drawn cells of other sizes and forms."""
    warm_up()
    inputs = {f"{n:,} x 2,000": partial(resampled, PBMC, n) for n in (1000, 100_000)}
    inputs["20,000 x 2,000, dense"] = lambda: anndata.AnnData(resampled(PBMC, 20_000).X.toarray())
    for name, make in inputs.items():
        seconds = recipe_seconds(adata := make())
        for tool in TOOLS:
            report(f"`tl.{tool.__name__}`, {name}", measure(partial(tool, adata)), "recipe", seconds)


def million() -> None:
    """Growth to a million cells, with a marked type of 0.2%."""
    for tool in TOOLS:
        tool(resampled(PBMC, 20_000))
    for n_cells in (100_000, 1_000_000):
        adata = resampled(PBMC, n_cells, rare=0.002)
        size, rare = (adata.X.data.nbytes + adata.X.indices.nbytes) / 1e6, adata.obs["label"] == "rare"
        for tool in TOOLS:
            fresh = anndata.AnnData(adata.X, obs=adata.obs.copy())
            timing = measure(partial(tool, fresh, key_added="k"))
            labels = fresh.obs["k"]
            found = adjusted_rand_score(rare, labels == labels[rare].mode()[0])
            quality = f"ARI {adjusted_rand_score(adata.obs['label'], labels):.3f}, rare type {found:.3f}"
            report(f"`tl.{tool.__name__}`, {n_cells:,} cells ({size:.0f} MB): {quality}", timing)
    adata = resampled(PBMC, 200_000)
    for preset in ("default", "paper"):
        fit = partial(cesme.MDGMM(8, preset=preset, max_iter=3 if preset == "paper" else None).fit, adata.X)
        report(f"`MDGMM(8)`, ensemble start, {preset} preset, 200,000 cells", measure(fit))


def drawn(plot: partial) -> None:
    """Make and render a figure."""
    plot(show=False)
    plt.gcf().canvas.draw()
    plt.close("all")


def tree() -> None:
    """Time what reads the stored tree, and markers of a plain column, on a small tissue and a large atlas."""
    for name, adata in (
        ("pbmc3k", anndata.read_h5ad(DATA / "tissues" / "pbmc3k.h5ad")),
        ("large atlas", large_atlas(DATA)),
    ):
        fit = measure(partial(cesme.tl.cluster, adata))
        report(f"`tl.cluster`, {name}", fit)
        report("the same, `latent=False`", measure(partial(cesme.tl.cluster, adata, latent=False)))
        report("`tl.cut`", measure(partial(cesme.tl.cut, adata, 5)), "the fit", fit.warm)
        report("`get.splits`", measure(partial(cesme.get.splits, adata, covariates=["label"])))
        report("`get.markers`", measure(partial(cesme.get.markers, adata, "cesme_fine")))
        report("`tl.train`", measure(partial(cesme.tl.train, adata, "label")))
        report(
            "`tl.predict`",
            measure(partial(cesme.tl.predict, adata, cesme.tl.train(adata, "label"), key="label")),
        )
        report("`pl.tree`", measure(partial(drawn, partial(cesme.pl.tree, adata))))
        report(
            "`pl.markers`, dot plot",
            measure(partial(drawn, partial(cesme.pl.markers, adata, kind="dotplot"))),
        )
    for name in ("pbmc3k", "kang_ifnb"):
        adata = cesme.benchmark.prepare(anndata.read_h5ad(DATA / "tissues" / f"{name}.h5ad"))
        peer = measure(partial(sc.tl.rank_genes_groups, adata, "label", method="wilcoxon")).warm
        report(
            f"`get.markers`, {name}'s own labels",
            measure(partial(cesme.get.markers, adata, "label")),
            "scanpy's Wilcoxon test",
            peer,
        )


def functions() -> None:
    """Everything else that users call."""
    counts = anndata.read_h5ad(DATA / "panel" / "zheng_sorted3774.h5ad")

    def scanpy_prepare(*steps: str) -> None:
        adata = counts.copy()
        if "filter" in steps:
            sc.pp.filter_genes(adata, min_cells=3)
        if "log" in steps:
            adata.layers["counts"] = adata.X.copy()
            sc.pp.normalize_total(adata)
            sc.pp.log1p(adata)

    scanpy_prepare("filter", "log")  # compiles
    for call, steps in (
        ("filter_genes", ["filter"]),
        ("log_normalize", ["log"]),
        ("prepare", ["filter", "log"]),
    ):
        ours = measure(partial(getattr(cesme.pp, call), counts, copy=True))
        report(f"`pp.{call}`, 3,774 cells", ours, "scanpy", measure(partial(scanpy_prepare, *steps)).warm)
    bulk = anndata.read_h5ad(DATA / "bulk" / "tcga_brca.h5ad")
    report(
        "`pp.ssgsea`, 226 samples",
        measure(partial(cesme.pp.ssgsea, bulk, min((DATA / "gene_sets").glob("*.gmt")))),
    )

    buettner = anndata.read_h5ad(DATA / "paper" / "buettner.h5ad")
    variable = buettner[:, np.argsort(-buettner.X.var(axis=0))[:2000]].copy()
    for adata, preset in product((variable, buettner), ("default", "paper")):
        timing = measure(partial(cesme.tl.cluster, adata, 3, preset=preset))
        report(f"`tl.cluster`, Buettner, K=3, {adata.n_vars:,} genes, {preset}", timing)

    adata = resampled(PBMC, 3000)
    seconds = recipe_seconds(adata)
    report(
        "`tl.seurat_leiden`, 3,000 cells", measure(partial(cesme.tl.seurat_leiden, adata)), "recipe", seconds
    )
    for estimator in (cesme.CESME(), cesme.MDGMM()):
        for method in ("fit", "predict", "predict_proba", "transform"):
            report(
                f"`{type(estimator).__name__}.{method}`",
                measure(partial(getattr(estimator, method), adata.X)),
            )

    cesme.tl.cluster(adata)
    sc.pp.pca(adata)
    sc.pp.neighbors(adata)
    sc.tl.umap(adata)
    peer = measure(partial(drawn, partial(sc.pl.umap, adata, color=["label", "cesme"]))).warm
    ours = measure(partial(drawn, partial(cesme.pl.umap_comparison, adata, ["cesme"], truth="label")))
    report("`pl.umap_comparison`", ours, "`sc.pl.umap`", peer)
    for plot in (cesme.pl.selection, cesme.pl.markers, cesme.pl.transforms, cesme.pl.confusion):
        options = {"truth": "label"} if plot is cesme.pl.confusion else {}
        report(f"`pl.{plot.__name__}`", measure(partial(drawn, partial(plot, adata, **options))))


CLUSTERR = """
X <- matrix(rnorm(5e7), 5e4)
run <- function(n)
  system.time(ClusterR::GMM(X, 10, km_iter = 0, em_iter = n, seed_mode = "random_subset"))[[3]]
cat((run(6) - run(1)) / 5)
"""


def diagonal() -> None:
    """Time the diagonal mixture against scikit-learn and, if R has it, ClusterR."""
    adata = cesme.datasets.simulate_mdgmm(50_000, 1000, n_clusters=10, separation=1)
    X, truth = adata.X.astype(np.float32), adata.obs["label"].cat.codes.to_numpy()
    em = DiagonalEM(
        MDGMM_PRESETS["paper"], np.zeros(1000), np.ones(1000), np.zeros(1000, bool), np.zeros((1, 1000))
    )
    batches = np.zeros(len(X), int)
    ours = measure(partial(em.step, Rows.of(X), batches, em.moments(X, batches, one_hot(truth))))
    mixture = partial(GaussianMixture, covariance_type="diag", random_state=0)
    steps = [
        measure(partial(mixture(10, max_iter=n, tol=0, init_params="random_from_data").fit, X)).warm
        for n in (1, 11)
    ]
    report(
        "one EM iteration, 50,000 x 1,000, K=10", ours, "scikit-learn, float32", (steps[1] - steps[0]) / 10
    )
    if shutil.which("Rscript"):
        report("the same", ours, "ClusterR", float(subprocess.check_output(["Rscript", "-e", CLUSTERR])))
    report("summing that matrix, one thread", measure(X.sum))
    model, peer = cesme.MDGMM(10, init="kmeans"), mixture(10)
    ours, seconds = measure(partial(model.fit, X)), measure(partial(peer.fit, X)).warm
    aris = [adjusted_rand_score(truth, labels) for labels in (model.labels_, peer.predict(X))]
    report(f"whole fit from K-means, ARI {aris[0]:.3f}", ours, f"scikit-learn, ARI {aris[1]:.3f}", seconds)

    X = cesme.datasets.simulate_mdgmm(2000, 1000, n_clusters=5).X
    seconds = measure(
        lambda: [GaussianMixture(5, random_state=0).fit(column[:, None]) for column in X.T]
    ).warm
    for preset in ("default", "paper"):
        ours = measure(partial(cesme.MDGMM(5, preset=preset).fit, X))
        report(
            f"whole ensemble fit, 2,000 x 1,000, K=5, {preset}",
            ours,
            "scikit-learn's univariate fits",
            seconds,
        )

    adata = resampled(PBMC, 10_000)
    for preset in ("default", "paper"):
        fit = partial(cesme.MDGMM, 8, preset=preset, max_iter=50)
        found = {"scalable": fit().fit(adata.X).labels_}
        with (
            mock.patch.object(named, "EXACT_WARD_CELLS", 10_000),
            mock.patch.object(starting.TreeStarts, "votes_and_tree", named.Starts.ensemble),
        ):
            found["exact"] = fit(sketch_size=10_000).fit(adata.X).labels_
        print(
            preset,
            "at 10,000 cells:",
            {k: round(adjusted_rand_score(adata.obs["label"], v), 3) for k, v in found.items()},
        )


FIRST_CALL = """
import sys, time, anndata, cesme, recipe
adata = cesme.benchmark.prepare(anndata.read_h5ad(sys.argv[1]))
for _ in range(2):
    start = time.perf_counter()
    {call}
    print(f"{{time.perf_counter() - start:.1f}}", end=" | ")
"""


def startup() -> None:
    """Time two calls in a new process, with an empty compiler cache and then with a filled one."""
    print("| Call | Process | First, s | Second, s |\n|---|---|--:|--:|")
    for name, call in {
        "`tl.cluster`": "cesme.tl.cluster(adata)",
        "recipe": "recipe.leiden(adata, recipe.exact_graph)",
    }.items():
        with tempfile.TemporaryDirectory() as cache:
            for process in ("first after installing", "later"):
                output = subprocess.check_output(
                    [
                        sys.executable,
                        "-c",
                        FIRST_CALL.format(call=call),
                        DATA.resolve() / "tissues" / "pbmc3k.h5ad",
                    ],
                    env={**os.environ, "NUMBA_CACHE_DIR": cache},
                    cwd=Path(__file__).parent,
                    text=True,
                )
                print(f"| {name} | {process} | {output}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    sc.settings.verbosity = 0
    parts = {part.__name__: part for part in (tools, sizes, million, tree, functions, diagonal, startup)}
    if sys.argv[2] not in ("tools", "startup"):
        header()
    parts[sys.argv[2]]()
