"""Labelling other donors and studies, for docs/labelling.md.

python benchmarks/transfer.py DATA {splits [CELLTYPIST_PYTHON],novelty,weights,studies}
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from suites import donor_splits

import cesme
from cesme._core.fit import novelty, predicting

# Classes with fewer query cells are left out of the mean F1; those with under twice that are not withheld.
MIN_CLASS = 10
# A type is well separated if it is labelled with this F1 when the reference has it.
SEPARATED = 0.95
LINEAGES = {"B": r"\bB\b", "NK": "NK", "T": r"\bT\b|Cytotoxic|Memory", "monocyte": "Mono"}
STUDIES = ("tissues/pbmc3k", "tissues/kang_ifnb")


def labelled(query: AnnData, model: AnnData) -> pd.DataFrame:
    """Return the truth, and each cell's label `p`, confidence and flag."""
    cesme.tl.predict(query, model, key="label", key_added="p")
    return query.obs.astype({"label": str, "p": str})


def class_f1s(truth: pd.Series, found: object) -> pd.Series:
    """Return the F1 of each class that is not tiny."""
    classes = truth.value_counts().loc[lambda sizes: sizes >= MIN_CLASS].index
    return pd.Series(f1_score(truth, found, labels=classes, average=None), classes)


def calibration_error(obs: pd.DataFrame) -> float:
    """Return the expected calibration error, over ten bins."""
    gaps = obs["p_confidence"] - (obs["p"] == obs["label"])
    return gaps.groupby((obs["p_confidence"] * 10).clip(upper=9).astype(int)).sum().abs().sum() / len(obs)


def split_scores(reference: AnnData, query: AnnData) -> dict[str, float]:
    """Train on one side of a split, and score the other."""
    start = time.perf_counter()
    model = cesme.tl.train(reference, "label")
    trained = time.perf_counter()
    obs = labelled(query, model)
    return {
        "F1": class_f1s(obs["label"], obs["p"]).mean(),
        "flagged": obs["p_novel"].mean(),
        "ECE": calibration_error(obs),
        "train, s": trained - start,
        "predict, s": time.perf_counter() - trained,
    }


def peer_scores(reference: AnnData, query: AnnData, python: str) -> dict[str, float]:
    """Do the same with CellTypist, which times itself once the data is read."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("reference.h5ad", "query.h5ad", "result.json")]
        reference.write_h5ad(paths[0])
        query.write_h5ad(paths[1])
        subprocess.run(
            [python, Path(__file__).with_name("celltypist_peer.py"), *paths], check=True, capture_output=True
        )
        result = json.loads(paths[2].read_text())
    f1 = class_f1s(query.obs["label"].astype(str), result["labels"]).mean()
    return {"peer's F1": f1, "peer trains": result["train"], "peer predicts": result["predict"]}


def splits(data: Path, python: str | None = None) -> None:
    """Score and time the five splits, and the same with their sides swapped."""
    for swapped in (False, True):
        rows = {}
        for name, reference, query in donor_splits(data, swapped=swapped):
            if not rows:
                split_scores(reference, query)  # compiles
            rows[name] = split_scores(reference, query) | (
                peer_scores(reference, query, python) if python and not swapped else {}
            )
        table = pd.DataFrame(rows).T
        print(pd.concat([table, table.agg(["mean", "sum"])]).to_markdown(floatfmt=".3f"), end="\n\n")


def withheld(
    data: Path, *, swapped: bool = False, least_f1: float = SEPARATED
) -> Iterator[tuple[str, str, float, pd.DataFrame]]:
    """Yield each split's name and result with no type withheld (""), and with each well-separated one."""
    for name, reference, query in donor_splits(data, swapped=swapped):
        obs = labelled(query, cesme.tl.train(reference, "label"))
        yield name, "", np.nan, obs
        for label, f1 in class_f1s(obs["label"], obs["p"]).items():
            if f1 >= least_f1 and (obs["label"] == label).sum() >= 2 * MIN_CLASS:
                yield (
                    name,
                    label,
                    f1,
                    labelled(query, cesme.tl.train(reference[reference.obs["label"] != label], "label")),
                )


def flags(data: Path) -> None:
    """Report the flagged share of each withheld type, and of the other cells."""
    for swapped in (False, True):
        rows = [
            (
                name,
                label,
                f1,
                obs["p_novel"][obs["label"] == label].mean(),
                obs["p_novel"][obs["label"] != label].mean(),
            )
            for name, label, f1, obs in withheld(data, swapped=swapped, least_f1=0.9)
        ]
        table = pd.DataFrame(rows, columns=["split", "withheld", "F1", "its cells", "others"])
        print(table.to_markdown(index=False, floatfmt=".2f"))
        print({least: table["its cells"][table["F1"] >= least].mean().round(3) for least in (SEPARATED, 0.9)})


def weights(data: Path) -> None:
    """Fit the weights of the novelty score to the groups of both directions of the five splits."""
    compare, seen, rows = predicting._comparison, [], []

    def recorded(reference: predicting.Reference, sample: Any, *rest: np.ndarray) -> novelty.Comparison:
        seen.append((sample, compare(reference, sample, *rest)))
        return seen[-1][1]

    with patch.object(predicting, "_comparison", recorded):
        for _, label, _, obs in chain(withheld(data), withheld(data, swapped=True)):
            sample, found = seen.pop()
            truth = obs["label"].to_numpy()[sample.sketch.cells]
            # A class that is never found has too few cells in the reference to count as known.
            wanted = truth == label if label else np.isin(truth, obs["p"][obs["p"] == obs["label"]])
            shares = np.bincount(sample.groups, sample.sketch.weights * wanted)
            shares *= found.groups.sizes >= novelty.MIN_CELLS
            rows.append(np.c_[np.full(len(shares), bool(label)), shares / shares.sum(), found.evidence()])
    table = np.vstack(rows)
    is_new = table[:, 0].astype(int)
    shares = table[:, 1] / np.bincount(is_new, table[:, 1])[is_new]
    fitted = LogisticRegression(C=600).fit(table[:, 2:], is_new, shares)
    print("weights", fitted.coef_[0].round(1), "even odds at", -fitted.intercept_[0].round(1))


def lineage(labels: pd.Series) -> pd.Series:
    """Return the lineage that each label names, or "other"."""
    named = [labels.str.contains(pattern) for pattern in LINEAGES.values()]
    return pd.Series(np.select(named, list(LINEAGES), "other"), labels.index)


def study_scores(data: Path, study: str) -> pd.Series:
    """Return each lineage's accuracy among a study's unflagged cells, and the flagged share."""
    model = cesme.tl.train(anndata.read_h5ad(data / "panel/zheng_sorted3774.h5ad"), "label")
    obs = labelled(anndata.read_h5ad(data / f"{study}.h5ad"), model)
    truth = lineage(obs["label"])
    held, right = truth != "other", lineage(obs["p"]) == truth
    scores = right[held & ~obs["p_novel"]].groupby(truth).mean()
    return pd.concat([scores, pd.Series({"flagged": obs["p_novel"][held].mean()})])


def studies(data: Path) -> None:
    """Report both studies."""
    print(
        pd.DataFrame({Path(name).name: study_scores(data, name) for name in STUDIES}).T.to_markdown(
            floatfmt=".3f"
        )
    )


if __name__ == "__main__":
    parts = {"splits": splits, "novelty": flags, "weights": weights, "studies": studies}
    parts[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
