"""Running methods over datasets, to one scored row each."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from .. import metrics
from .._core.runtime.progress import DELAY
from ._journal import Journal, code_digest, data_digest


@dataclass(frozen=True)
class Outcome:
    """What a method found: labels (none from a rule for K), and further columns for its row."""

    labels: ArrayLike | None = None
    columns: Mapping[str, float] = field(default_factory=dict)


Clusterer = Callable[[AnnData, int], ArrayLike | Outcome]


@dataclass(frozen=True)
class Method:
    """A function of unlabelled data, whose `uns["seed"]` numbers the replicate, and the true K."""

    name: str
    cluster: Clusterer


@dataclass(frozen=True)
class Case:
    """One dataset with `obs["label"]`, the columns that describe it, and the methods to run on it."""

    settings: Mapping[str, Any]
    load: Callable[[], AnnData]
    methods: Sequence[Method]
    keep_labels: bool = False


def _scores(truth: pd.Series, labels: ArrayLike) -> dict[str, float]:
    """Score labels or, given several labellings, take the best value of each score."""
    labellings = np.atleast_2d(np.asarray(labels))
    scores = [metrics.score(truth, labelling) for labelling in labellings]
    best = {name: float(max(score[name] for score in scores)) for name in scores[0].index}
    best["error_rate"] = float(min(score["error_rate"] for score in scores))
    winner = labellings[np.argmax([score["ari"] for score in scores])]
    return {"n_clusters": len(pd.unique(winner)), **best}


def _evaluate(method: Method, adata: AnnData, seed: int, *, keep_labels: bool) -> dict[str, Any]:
    """Run a method on an unlabelled copy. A refusal scores as one cluster, so that it cannot raise a mean."""
    unlabelled = adata.copy()
    unlabelled.uns["seed"] = seed
    truth = adata.obs["label"]
    unlabelled.obs = adata.obs[[name for name in adata.obs.columns if name != "label"]].copy()
    row: dict[str, Any] = {"n_classes": truth.nunique(), "refusal": ""}
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        try:
            found = method.cluster(unlabelled, row["n_classes"])
        except ValueError as error:
            found, row["refusal"] = np.zeros(adata.n_obs, dtype=int), repr(error)
    row["seconds"] = time.perf_counter() - began
    outcome = found if isinstance(found, Outcome) else Outcome(found)
    if outcome.labels is not None:
        row |= _scores(truth, outcome.labels)
        if keep_labels:
            row["labels"] = np.asarray(outcome.labels).tolist()
    return row | dict(outcome.columns)


def run(cases: Sequence[Case], journal_path: Path | str = ":memory:") -> pd.DataFrame:
    """Return a row for each method of each case. A fit is reused only for the same method, data and code."""
    rows = []
    progress = tqdm(total=sum(len(case.methods) for case in cases), unit="fit", delay=DELAY, mininterval=1)
    with closing(Journal(journal_path)) as journal, progress:
        for case in cases:
            adata = case.load()
            data, seed = data_digest(adata), case.settings.get("replicate", 0)
            for method in case.methods:
                progress.set_postfix_str(method.name, refresh=False)
                key = repr((method.name, data, seed, code_digest(), case.keep_labels))
                result = journal.get(key)
                if result is None:
                    result = _evaluate(method, adata, seed, keep_labels=case.keep_labels)
                    journal.put(key, result)
                rows.append({**case.settings, "method": method.name, **result})
                progress.update()
    return pd.DataFrame(rows)
