"""Algorithm 1 from the true labels, and the readings of its criterion, for docs/cesme-paper.md.

python benchmarks/algorithm_1.py DATA
"""

import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import special

import cesme
from cesme._core.data.rows import Rows
from cesme._core.data.sketch import Sampler
from cesme._core.models.cesme.engine import CesmeEngine
from cesme._core.models.cesme.step import Step
from cesme._core.models.projection import Projected
from cesme._core.runtime.parallel import working
from cesme._core.starts.named import Starts
from cesme._plans import PAPER_CANDIDATES
from cesme._presets import CESME_PRESETS
from cesme.benchmark._experiments._printed import TABLE_2_CLUSTERS


def log_likelihoods(step: Step) -> dict[str, float]:
    """Return the likelihood under each way around the singular covariance, up to a constant."""
    latent, means, weights = step.data.latent, step.mixture.means, step.mixture.weights
    values = latent.values.toarray() - latent.mean
    n_cells, points = len(values), step.data.project(step.rule.discriminants)
    residuals = values - step.memberships @ means
    spectrum = np.linalg.eigvalsh(residuals @ residuals.T / n_cells) + step.penalty.ridge
    projected = Projected.fit(points, step.memberships)
    within = 1 / (1 + weights @ projected.centers**2)
    mixed = special.logsumexp(projected.logits(points), axis=1).sum()
    n_parameters = (len(weights) - 1) * (values.shape[1] + 1) + np.count_nonzero(step.rule.discriminants)
    return {
        "diagonal covariance": (step.criterion + n_parameters * np.log(values.shape[1])) / 2,
        "discriminant space": mixed - n_cells / 2 * (1 / within - 1 + np.log(within)).sum(),
        "equation 4's denominator": special.logsumexp(step.rule.logits(points), axis=1).sum(),
        "covariance with the ridge": n_cells * (weights @ np.log(weights) - np.log(spectrum).sum() / 2),
    }


def chosen(adata: anndata.AnnData, candidates: range) -> dict[tuple[str, str], int]:
    """Fit each candidate, and return the best by each likelihood, with and without the means' parameters."""
    sampler = Sampler(Rows.of(adata.X), np.ones(adata.n_vars, bool), np.zeros(adata.n_obs, int), 0)
    sketch = sampler.draw(adata.n_obs)
    engine = CesmeEngine(sketch, sketch.genes, CESME_PRESETS["paper"])
    starts, n_genes, scores = (
        Starts(sketch, sketch.genes, np.random.default_rng(0), published=True),
        len(sketch.genes),
        {},
    )
    for count in candidates:
        step = engine.run(starts.spectral(count)[0]).step
        used, likelihoods = np.count_nonzero(step.rule.discriminants), log_likelihoods(step)
        parameters = {"as printed": (count - 1) * (n_genes + 1) + used, "without the means": count - 1 + used}
        scores[count] = {
            (name, reading): 2 * likelihood - number * np.log(n_genes)
            for name, number in parameters.items()
            for reading, likelihood in likelihoods.items()
        }
    return pd.DataFrame(scores).idxmax(axis=1).to_dict()


def from_truth(adata: anndata.AnnData) -> dict[str, object]:
    """Start the paper preset from the true labels."""
    model = cesme.CESME(preset="paper", init=adata.obs["label"].to_numpy()).fit(adata.X)
    accuracy = cesme.metrics.score(adata.obs["label"], model.labels_)["accuracy"]
    return {"accuracy": round(100 * accuracy, 1), "outer steps": model.n_iter_, "converged": model.converged_}


if __name__ == "__main__":
    printed, found = TABLE_2_CLUSTERS["CESME"].sort_index(), {}
    kept = {}
    with working("Fitting"):
        for name, count in printed.items():
            adata = cesme.benchmark.prepare(anndata.read_h5ad(Path(sys.argv[1], "paper", f"{name}.h5ad")))
            kept[name] = from_truth(adata)
            found[f"{name} ({count})"] = chosen(adata, PAPER_CANDIDATES)
        for covariance in ("aqd", "inverse_ar1"):
            adata = cesme.datasets.simulate_cesme(covariance=covariance, transform="identity", signal=2)
            found[f"{covariance} (4)"] = chosen(adata, range(2, 9))
    print(pd.DataFrame(kept).to_markdown(), end="\n\n")
    print(
        pd.DataFrame(found).rename_axis(["parameters", "likelihood"]).reset_index().to_markdown(index=False)
    )
