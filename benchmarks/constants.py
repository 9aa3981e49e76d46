"""How much the scores owe to the fitted constants: choose them again without the study that is scored.

python benchmarks/constants.py DATA
"""

import re
import sys
from dataclasses import astuple
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import scanpy as sc
from scoring import labels_of, scores, show_pairs
from suites import ATLAS_PARTS, FOLDERS, labelled

from cesme._core.fit import fitting
from cesme._core.runtime.parallel import working
from cesme._core.tree import cuts, drafts, splits

DATA = Path(sys.argv[1])
N_SETTINGS = 300
# Each constant is drawn evenly from this far on either side of its shipped value.
REACH = 1.0
# Tissues are what the defaults are for.
SUITE_WEIGHTS = {"tissues": 3, "features": 1, "panel": 2, "paper": 1}


def study(name: str) -> str:
    """Return the name that the sets of one study share."""
    return re.match("[a-z]+", Path(name).name)[0]


def tree_scores(suite: str, X: np.ndarray, truth: np.ndarray, settings: list[splits.Standard]) -> list[float]:
    """Return the mean of the tree's ARI and type F1 under each setting, measuring the splits once."""
    with (
        mock.patch.object(fitting, "choose", wraps=fitting.choose) as choose,
        mock.patch.object(
            drafts.Drafts, "average", autospec=True, side_effect=drafts.Drafts.average
        ) as average,
    ):
        labels_of(X)
    truth, measured = truth[choose.call_args.args[0].cells], average.call_args_list[0].args[0]
    with working("Growing"):
        found = (
            scores(suite, truth, cuts.partition(tree, tree.n_types))
            for tree in map(measured.average, settings)
        )
        return [(each["ARI"] + each["type F1"]) / 2 for each in found]


def main() -> None:
    """Score each set end to end, under the setting that is best on all other studies."""
    shipped = np.array(astuple(splits.STANDARD))
    steps = np.random.default_rng(0).uniform(-REACH, REACH, (N_SETTINGS, len(shipped)))
    settings = [splits.Standard(*values) for values in shipped + steps]
    table = pd.DataFrame(
        {
            (suite, name): tree_scores(suite, adata.X, adata.obs["label"].to_numpy(), settings)
            for suite, name, adata in labelled(DATA, *FOLDERS)
        }
    )
    rows = []
    for suite, name, adata in labelled(DATA, *FOLDERS, "atlas", "large atlas"):
        held_out = {study(part) for part in (ATLAS_PARTS if "atlas" in suite else [name])}
        others = table.loc[:, [study(other) not in held_out for _, other in table]]
        best = (others.T.groupby(level=0).mean().T @ pd.Series(SUITE_WEIGHTS)).argmax()
        with mock.patch.object(splits, "STANDARD", settings[best]):
            found = scores(suite, adata.obs["label"], labels_of(adata.X))
        rows.append({"suite": suite, "constants": "study left out", **found})
    show_pairs(rows, "suite", "constants")


if __name__ == "__main__":
    sc.settings.verbosity = 0
    main()
