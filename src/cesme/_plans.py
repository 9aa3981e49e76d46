"""From the parameters of a tool or an estimator to a fit."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from ._core.data.rows import Rows
from ._core.fit.fitting import Fit, Plan, fit
from ._core.fit.starting import START_NAMES
from ._core.models.cesme.engine import CesmeEngine, nested_model
from ._core.models.diagonal.engine import DiagonalEngine
from ._core.models.engine import Stop
from ._errors import require_choice, require_count
from ._presets import CESME_PRESETS, MDGMM_PRESETS, resolve

type Params = Mapping[str, Any]

# Section 5 of the CESME paper.
PAPER_CANDIDATES = range(2, 13)


def _candidates(n_clusters: Any, n_cells: int) -> np.ndarray | None:
    """Return the allowed numbers of clusters in ascending order, or None for any."""
    if n_clusters is None:
        return None
    numbers = list(n_clusters) if isinstance(n_clusters, range | list | tuple | np.ndarray) else [n_clusters]
    for number in numbers or [None]:
        require_count("n_clusters", number, 1)
    if min(numbers) > n_cells:
        raise ValueError(
            f"n_clusters={n_clusters} needs at least {min(numbers)} cells, but n_samples={n_cells}. "
            "Lower n_clusters."
        )
    return np.unique([number for number in numbers if number <= n_cells])


def _common_plan(params: Params, engine: Any, own_start: str, n_cells: int) -> Plan:
    require_count("sketch_size", params["sketch_size"], 100)
    seed = (
        np.random.default_rng().integers(2**31) if params["random_state"] is None else params["random_state"]
    )
    require_count("random_state", seed, 0)
    candidates, init = _candidates(params["n_clusters"], n_cells), params["init"]
    if isinstance(init, str):
        require_choice("init", init, ("auto", *START_NAMES))
        init = own_start if init == "auto" else init
    else:
        if np.shape(init) != (n_cells,) or pd.isna(init).any():
            raise ValueError(f"init must be a start's name, or one label for each of the {n_cells} cells.")
        init = np.unique(np.asarray(init).astype(str), return_inverse=True)[1]
        if candidates is not None and init.max() + 1 not in candidates:
            raise ValueError(f"init holds {init.max() + 1} clusters, but n_clusters={params['n_clusters']}.")
        candidates = np.array([init.max() + 1])
    require_count("min_cluster_size", least := params["min_cluster_size"], 1)
    if least * (1 if candidates is None else candidates[0]) > n_cells:
        raise ValueError(
            f"{n_cells} cells are too few for n_clusters={params['n_clusters']} with "
            f"min_cluster_size={least}. Lower either."
        )
    published = params["preset"] == "paper"
    return Plan(engine, candidates, init, "tree", published, params["sketch_size"], int(seed), int(least))


def _cesme_plan(params: Params, n_cells: int) -> Plan:
    settings = resolve(CESME_PRESETS, params)
    engine = partial(CesmeEngine, settings=settings)
    if params["preset"] == "default":
        return replace(_common_plan(params, engine, "tree", n_cells), nested=partial(nested_model, settings))
    plan = _common_plan(params, engine, "spectral", n_cells)
    candidates = _candidates(PAPER_CANDIDATES, n_cells) if plan.candidates is None else plan.candidates
    return replace(plan, candidates=candidates, selection="criterion")


def _mdgmm_plan(params: Params, n_cells: int) -> Plan:
    settings = resolve(MDGMM_PRESETS, params)
    if isinstance(params["init"], str) and params["init"] == "random" and params["select_genes"] is None:
        # A random partition says nothing about which features matter; selecting by it would keep noise.
        settings = replace(settings, select_genes=False)
    return _common_plan(params, partial(DiagonalEngine, settings=settings), "ensemble", n_cells)


PLANS: dict[str, Callable[[Params, int], Plan]] = {"CESME": _cesme_plan, "MDGMM": _mdgmm_plan}


def fit_rows(method: str, params: Params, rows: Rows, mask: np.ndarray, batches: np.ndarray) -> Fit:
    """Fit one of `PLANS`, and warn if its iterations run out."""
    if rows.shape[0] < 2:
        raise ValueError(f"At least 2 cells are needed, but n_samples={rows.shape[0]}.")
    result = fit(rows, PLANS[method](params, rows.shape[0]), mask, batches)
    if result.convergence.stop is Stop.OUT_OF_ITERATIONS:
        message = f"{method} did not converge in {result.convergence.n_iter} iterations. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return result
