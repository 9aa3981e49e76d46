"""Section 3.2 of the MDGMM paper: four starts on bulk expression, as transcripts and as pathways."""

from functools import partial

import pandas as pd
from anndata import AnnData

from ... import datasets, pp
from ...pp._ssgsea import read_gmt
from .._lineups import MDGMM
from .._protocol import prepare, shuffled
from .._runner import Case, run
from ._mdgmm_common import (
    LOWER_IS_BETTER,
    MATCHING_NOTE,
    METRICS,
    compare_starts,
    lead_tables,
    median_seconds,
)
from ._options import Options
from ._plots import heatmaps, times
from ._printed import ENSEMBLE_TREND, MEDIAN_BOUNDS
from ._report import Report
from ._statistics import format_p, improving_trend

REPLICATES = 20
#: The RNA-seq datasets of the paper's Table 1.
COHORTS = ("BRCA", "COAD", "HNSC", "KIRC", "LIHC", "LUAD", "LUSC", "PRAD", "THCA")
TRANSCRIPTS = "Transcript"


def _spaces(adata: AnnData, gene_sets: dict[str, dict[str, list[str]]]) -> dict[str, AnnData]:
    """Return the transcripts, and the pathway scores of each collection that names some of their genes."""
    spaces = {TRANSCRIPTS: prepare(adata)}
    for name, collection in gene_sets.items():
        if adata.var_names.isin(set().union(*collection.values())).any():
            spaces[name] = pp.ssgsea(spaces[TRANSCRIPTS], collection)
    return spaces


def _cases(options: Options) -> list[Case]:
    if TRANSCRIPTS in options.gene_sets:
        raise ValueError(f"{TRANSCRIPTS!r} names the space of genes; give the gene sets another name.")
    gene_sets = {name: read_gmt(path) for name, path in options.gene_sets.items()}
    downloads = {f"tcga_{cohort.lower()}": partial(datasets.tcga, cohort) for cohort in COHORTS}
    return [
        Case(
            {"dataset": name, "space": space, "n_features": adata.n_vars, "replicate": shuffle},
            partial(shuffled, adata, shuffle),
            MDGMM,
        )
        for name, load in options.loaders(downloads).items()
        for space, adata in _spaces(load(), gene_sets).items()
        for shuffle in range(options.replicates)
    ]


def _trends(scores: pd.DataFrame, spaces: list[str]) -> pd.DataFrame:
    """Test each method for scores that improve along the spaces, on the datasets that have them all."""
    complete = scores[scores.groupby("dataset")["space"].transform("nunique") == len(spaces)]
    table = {}
    for method, rows in complete.groupby("method", sort=False):
        table[method] = {
            metric: format_p(
                improving_trend(
                    [rows.loc[rows["space"] == space, metric].to_numpy() for space in spaces],
                    higher_is_better=metric != LOWER_IS_BETTER,
                )
            )
            for metric in METRICS.values()
        }
    return pd.DataFrame({**table, "ensemble, printed": ENSEMBLE_TREND}).T.rename_axis("method")


def build(options: Options) -> Report:
    """Run each start of each preset in each feature space."""
    rows = run(_cases(options), options.journal)
    metrics = list(METRICS.values())
    # Shuffles of one dataset are not independent, so the tests see only their mean.
    scores = rows.rename(columns=METRICS).groupby(["dataset", "space", "method"], sort=False)[metrics].mean()
    scores = scores.reset_index()
    spaces = list(rows.groupby("space")["n_features"].median().sort_values(ascending=False).index)
    medians = {
        metric: scores.pivot_table(metric, "method", "space", "median", sort=False)[spaces]
        for metric in metrics
    }
    printed = pd.DataFrame([MEDIAN_BOUNDS], index=pd.MultiIndex.from_tuples([("every space", "printed")]))
    by_space = scores.groupby(["space", "method"], sort=False)[metrics].median().loc[spaces]
    differences = {space: compare_starts(scores[scores["space"] == space]) for space in spaces}
    tables = {
        "Figure 3: medians over the datasets": pd.concat([by_space, printed]).rename_axis(
            ["space", "method"]
        ),
        "Figure A3: differences between the starts": pd.concat(differences, names=["space"]),
        "Figure 4B: median seconds": median_seconds(rows, "space"),
        "Features": rows.pivot_table("n_features", "dataset", "space", "first")[spaces].astype("Int64"),
    }
    tables |= lead_tables({space: scores[scores["space"] == space] for space in spaces}, ["dataset"])
    if len(spaces) > 1:
        heading = f"Figure A4: Jonckheere-Terpstra p for better scores along {', '.join(spaces)}"
        tables[heading] = _trends(scores, spaces)
    figures = {
        "figure-3": heatmaps(medians, title="Medians over the datasets"),
        "figure-4b": times(rows, title="Time of a fit, with medians"),
    }
    notes = [
        f"{rows['dataset'].nunique()} datasets, K given. The paper has 15, of 10,468 to 17,656 genes.",
        "A replicate is a shuffle of the samples and a seed. Each dataset enters the tables with its mean.",
        "Pathway spaces come from `--gene-sets`, for the datasets that share gene names with them.",
        "The paper's starts differ only in Reactome, where hierarchical beats K-means on ARI and NMI.",
        MATCHING_NOTE,
    ]
    return Report("MDGMM: the starts on bulk expression", rows, tables, figures, notes)
