"""Any folder of labelled datasets, beside the scanpy recipe and tuned Leiden."""

from .._folder import shuffled_cases
from .._lineups import PANEL
from .._runner import run
from ._options import Options
from ._plots import heatmaps
from ._report import Report, by_method, with_clusters

REPLICATES = 3


def build(options: Options) -> Report:
    """Score the tools and the baselines on each file."""
    if options.data is None:
        raise ValueError(
            "panel has no data of its own; give --data a folder of h5ad files with obs['label']."
        )
    rows = run(shuffled_cases(options.loaders({}), PANEL, options.replicates), options.journal)
    ari, type_f1, named_f1, accuracy = (
        by_method(rows, score, ["dataset"]) for score in ("ari", "type_f1", "named_f1", "accuracy")
    )
    classes = rows.groupby("dataset")["n_classes"].first().astype("Int64")
    tables = {
        "ARI, with the clusters found": with_clusters(ari, rows, digits=3).assign(classes=classes),
        "Type F1": with_clusters(type_f1, rows, digits=3).assign(classes=classes),
        "Named F1": with_clusters(named_f1, rows, digits=3).assign(classes=classes),
        "Accuracy in percent": with_clusters(100 * accuracy, rows, digits=1).assign(classes=classes),
    }
    figure = heatmaps({"ARI": ari, "type F1": type_f1}, title="Agreement with the labels")
    notes = [
        "A replicate is a shuffle of the cells. Scores are means, and cluster counts are medians.",
        "Tuned Leiden takes the best value of each score over eight resolutions, by looking at the labels.",
    ]
    return Report("Accuracy beside Leiden", rows, tables, {"scores": figure}, notes)
