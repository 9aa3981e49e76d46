"""Table 2 and Figure 1 of the CESME paper: ten methods on six single-cell datasets."""

from dataclasses import replace
from functools import partial

import pandas as pd
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from ... import datasets, pl
from ..._labels import as_categorical, by_falling_size
from .._folder import shuffled_cases
from .._lineups import AT_PRINTED_K, PRESETS, TABLE_2, at_printed_k
from .._runner import Case, run
from ._options import Options
from ._plots import heatmaps
from ._printed import GENES_USED, TABLE_2_ACCURACY, TABLE_2_CLUSTERS
from ._report import Report, by_method, with_clusters
from ._statistics import frequency, interval

REPLICATES = 1
OURS = [f"CESME ({preset})" for preset in PRESETS]
FIGURE_1_METHODS = [*OURS, "Seurat", "SK-means"]
DATA_NOTES = {
    "pollen": "The paper's Pollen has 14,805 genes; `datasets.pollen()` has the same cells and 6,982 genes.",
    "deng": "A Deng matrix rebuilt from the GEO files has the paper's shape, but its values may differ.",
}


def _figure_1(adata: AnnData, rows: pd.DataFrame) -> Figure:
    for method, labels in rows.set_index("method")["labels"][FIGURE_1_METHODS].items():
        adata.obs[method] = as_categorical(by_falling_size(labels))
    pl.umap_comparison(adata, FIGURE_1_METHODS, truth="label", show=False)
    figure = plt.gcf()
    plt.close(figure)  # it can still be saved, and no longer waits in pyplot to be shown
    return figure


def _under_both_presets(printed: pd.DataFrame) -> pd.DataFrame:
    """Give a printed table the columns of ours."""
    names = [method.name for method in TABLE_2]
    return printed.assign(**dict.fromkeys([*OURS, AT_PRINTED_K], printed["CESME"]))[[AT_PRINTED_K, *names]]


def _beside_printed(ours: pd.DataFrame) -> pd.DataFrame:
    """Put the printed row of Table 2 under each of ours that has one."""
    printed = TABLE_2_ACCURACY.astype(str) + TABLE_2_CLUSTERS.map(" ({})".format)
    if set(ours.index) == {*printed.index, "mean"}:
        printed.loc["mean"] = TABLE_2_ACCURACY.mean().map("{:.1f}".format)
    sources = {"ours": ours, "printed": _under_both_presets(printed)}
    rows = {
        (name, source): table.loc[name, ours.columns]
        for name in ours.index
        for source, table in sources.items()
        if name in table.index
    }
    return pd.DataFrame(rows).T.rename_axis(["dataset", "source"])


def _with_printed_k(case: Case) -> Case:
    """Add the fit at the paper's own number of clusters, so that choosing it is judged apart."""
    count = TABLE_2_CLUSTERS["CESME"].get(case.settings["dataset"])
    return case if count is None else replace(case, methods=[at_printed_k(int(count)), *case.methods])


def _intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each accuracy, and the mean over the datasets, with its interval over the replicates."""
    means = rows.groupby(["replicate", "method"], sort=False, as_index=False)["accuracy"].mean()
    both = pd.concat([rows, means.assign(dataset="mean")])
    return by_method(
        both.assign(percent=100 * both["accuracy"]), "percent", ["dataset"], partial(interval, digits=1)
    )


def build(options: Options) -> Report:
    """Run the ten methods, each with the paper's rule for K."""
    loaders = options.loaders({name: getattr(datasets, name) for name in TABLE_2_ACCURACY.index})
    cases = shuffled_cases(loaders, TABLE_2, options.replicates, keep_labels=True)
    rows = run([_with_printed_k(case) for case in cases], options.journal)
    accuracy = by_method(rows, "accuracy", ["dataset"])
    genes = by_method(rows, "n_genes", ["dataset"]).filter(like="CESME").round().astype("Int64")
    classes = rows.groupby("dataset")["n_classes"].first().astype("Int64")
    tables = {
        "Table 2: accuracy in percent, with the clusters found": _beside_printed(
            with_clusters(100 * accuracy, rows, digits=1)
        ),
        "Table 2: 95% intervals": _intervals(rows),
        "Fits that converged": by_method(
            rows[rows["method"].str.contains("(paper)", regex=False)].fillna({"converged": 0}),
            "converged",
            ["dataset"],
            frequency,
        ),
        "Genes that the rule uses": genes.assign(printed=GENES_USED, classes=classes),
    }
    scores = {"ours": accuracy.T}
    if accuracy.index.isin(TABLE_2_ACCURACY.index).all():
        scores["printed"] = _under_both_presets(TABLE_2_ACCURACY).loc[accuracy.index].T / 100
    figures = {"table-2": heatmaps(scores, title="Accuracy")}
    first = rows[rows["replicate"] == 0]
    for case in cases[:: options.replicates]:
        name = case.settings["dataset"]
        figures[f"figure-1-{name}"] = _figure_1(case.load(), first[first["dataset"] == name])
    notes = [
        "A replicate is a shuffle and a seed. Accuracies are means, and cluster counts are medians.",
        "Only the first column is given K. The printed CESME value stands under each of ours.",
        "Section 5 lists its gene counts without names; they are taken in the order of Table 2.",
        *(note for name, note in DATA_NOTES.items() if name in loaders),
    ]
    return Report("CESME: real single-cell data", rows.drop(columns="labels"), tables, figures, notes)
