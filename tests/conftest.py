import os
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import settings
from scipy import sparse

import cesme

matplotlib.use("Agg")

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of labelled real data, which is not part of the repository."""
    folder = os.environ.get("CESME_TEST_DATA")
    if not folder:
        pytest.skip("set CESME_TEST_DATA to a folder of the labelled real data")
    return Path(folder)


def _counts(sizes=(120, 90, 60), n_genes=300, seed=0, n_markers=20):
    rng = np.random.default_rng(seed)
    rates = np.tile(np.random.default_rng(99).lognormal(-0.5, 1, n_genes), (len(sizes), 1))
    for kind in range(len(sizes)):
        rates[kind, kind * n_markers : (kind + 1) * n_markers] += 5
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    depths = rng.uniform(0.7, 1.4, (len(truth), 1))
    adata = AnnData(sparse.csr_matrix(rng.poisson(rates[truth] * depths).astype(np.float32)))
    adata.obs_names = [f"cell{i}" for i in range(len(truth))]
    adata.var_names = [f"gene{j}" for j in range(n_genes)]
    adata.obs["label"] = pd.Categorical(truth.astype(str))
    return adata


@pytest.fixture(scope="session")
def make_counts():
    """Make Poisson counts in which type k has genes 20k to 20k + 19 as markers."""
    return _counts


@pytest.fixture
def cells():
    """Log-normalised cells of three types."""
    return cesme.pp.log_normalize(_counts(), copy=True)


def _nested(sizes=(300, 220, 200, 120), seed=0):
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    rates, kinds = np.tile(fixed.lognormal(-1, 1, 600), (4, 1)), np.array([0, 0, 1, 2])
    for subtype, kind in enumerate(kinds):
        rates[subtype, 40 * kind : 40 * kind + 40] += 5
    rates[0, 120:150] += 0.45
    rates[1, 150:180] += 0.45
    truth = rng.permutation(np.repeat(np.arange(4), sizes))
    counts = rng.poisson(rates[truth] * rng.lognormal(0, 0.3, (len(truth), 1)))
    adata = AnnData(sparse.csr_matrix(counts.astype(np.float32)))
    adata.var_names = [f"gene{j}" for j in range(600)]
    adata.obs["label"], adata.obs["subtype"] = (
        pd.Categorical(own.astype(str)) for own in (kinds[truth], truth)
    )
    return adata


@pytest.fixture(scope="session")
def make_nested():
    """Make counts of three types. The first has two subtypes, marked faintly by genes 120 to 179."""
    return _nested


@pytest.fixture(scope="session")
def _fitted_nested():
    return cesme.tl.cluster(_nested(), copy=True)


@pytest.fixture
def nested(_fitted_nested):
    """Those counts, after `tl.cluster`."""
    return _fitted_nested.copy()


@pytest.fixture(params=["cluster", "mdgmm"])
def tool(request):
    """Either clustering tool, writing to the key "k"."""
    return partial(getattr(cesme.tl, request.param), key_added="k")
