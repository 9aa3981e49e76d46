"""Section 3.1 of the MDGMM paper: four starts on 760 simulated datasets."""

from contextlib import ExitStack
from functools import partial
from itertools import product

import pandas as pd
from matplotlib.figure import Figure

from ... import datasets
from .. import methods
from .._lineups import MDGMM, clusterr_starts
from .._runner import Case, Method, run
from ._mdgmm_common import MATCHING_NOTE, METRICS, compare_starts, lead_tables, median_seconds
from ._options import Options, seed_for
from ._plots import curves, distributions, heatmaps, times
from ._printed import SPEARMAN
from ._report import Report
from ._statistics import interval, spearman

REPLICATES = 1
#: Features M, clusters K and separations S, from section 2.7.1.
GRID = (
    (5, 10, 15, 20, 50, 100, 200, 500, 750, 1000),
    (2, 3, 4, 5),
    tuple(step / 20 for step in range(2, 21)),
)
QUICK_GRID = ((10, 200), (3,), (0.5, 1.0))
#: Figure A2 compares the two best starts at the two largest M.
N_WIDEST = 2
#: The paper has the ensemble ahead there up to about this separation.
LOW_SEPARATION = 0.4
#: The columns that tell the datasets apart.
SETTING = ["M", "K", "S", "replicate"]


def _cases(options: Options, lineup: list[Method]) -> list[Case]:
    cases = []
    for m, k, s, replicate in product(*(QUICK_GRID if options.quick else GRID), range(options.replicates)):
        seed = seed_for(m, k, s, replicate)
        load = partial(datasets.simulate_mdgmm, n_vars=m, n_clusters=k, separation=s, random_state=seed)
        cases.append(Case({"M": m, "K": k, "S": s, "replicate": replicate}, load, lineup))
    return cases


def _correlations(rows: pd.DataFrame, parameter: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return Spearman's coefficients of each method and metric with a parameter, as numbers and as text."""
    tests = pd.DataFrame(
        {
            method: {metric: spearman(group[parameter], group[metric]) for metric in METRICS.values()}
            for method, group in rows.groupby("method", sort=False)
        }
    ).T
    text = tests.map(lambda test: f"{test[0]:.2f} ({test[1]:.2f} to {test[2]:.2f})")
    text.loc["printed"] = pd.Series(SPEARMAN[parameter])
    return tests.map(lambda test: test[0]), text.rename_axis("method")


def _time_leads(rows: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the seconds that the ensemble start takes beyond each other, paired over the datasets."""
    seconds = rows.pivot_table("seconds", SETTING, "method", sort=False).filter(like="(paper)")
    leads = seconds.rsub(seconds.pop("ensemble (paper)"), axis=0)
    return pd.concat([leads.groupby("M").agg(interval), leads.apply(interval).to_frame("all").T]).rename_axis(
        "M"
    )


def _against_separation(rows: pd.DataFrame, panel_rows: str, title: str) -> Figure:
    long = rows.melt(["method", "S", panel_rows], list(METRICS.values()), "metric", "mean score")
    return curves(long, "S", "mean score", panels=(panel_rows, "metric"), title=title)


def _separation_figures(rows: pd.DataFrame) -> dict[str, Figure]:
    """Draw Figures A1 and A2."""
    parts = rows["method"].str.extract(r"(?P<method>.+) \((?P<fitted_by>.+)\)")
    every = _against_separation(rows.assign(**parts), "fitted_by", "Scores against the separation")
    widest = rows[rows["M"].isin(rows["M"].drop_duplicates().nlargest(N_WIDEST))]
    best = widest[widest["method"].str.startswith(("ensemble", "hierarchical"))]
    best = best.assign(M="M = " + best["M"].astype(str))
    return {
        "figure-a1": every,
        "figure-a2": _against_separation(best, "M", "The two best starts of the paper"),
    }


def build(options: Options) -> Report:
    """Run each start of each preset, and ClusterR if R has it."""
    with_r = methods.has_clusterr()
    with ExitStack() as stack:
        reference = clusterr_starts(stack.enter_context(methods.clusterr())) if with_r else []
        rows = run(_cases(options, [*MDGMM, *reference]), options.journal)
    named = rows.rename(columns=METRICS)
    scores = named.groupby("method", sort=False)[list(METRICS.values())]
    tables = {
        "Figure 1: median scores": scores.median(),
        "Mean scores": scores.mean(),
        "Differences between the starts": compare_starts(named),
    }
    widest = named["M"].isin(named["M"].drop_duplicates().nlargest(N_WIDEST))
    parts = {
        "all": named,
        "wide, low S": named[widest & (named["S"] <= max(LOW_SEPARATION, named["S"].min()))],
    }
    tables |= lead_tables(parts, SETTING)
    coefficients = {}
    for parameter in SPEARMAN:
        coefficients[parameter], tables[f"Figure 2: Spearman against {parameter}"] = _correlations(
            named, parameter
        )
    tables["Figure 4A: median seconds, by M"] = median_seconds(rows, "M")
    tables["Seconds that the ensemble start takes beyond each other, with 95% intervals"] = _time_leads(rows)
    figures = {
        "figure-1": distributions(
            named, list(METRICS.values()), title="Scores over the datasets, with medians"
        ),
        "figure-2": heatmaps(coefficients, title="Spearman's correlation with S and with M", signed=True),
        "figure-4a": times(rows, title="Time of a fit, with medians"),
        **_separation_figures(named),
    }
    notes = [
        f"{len(rows.groupby(['M', 'K', 'S']))} settings of 2,000 samples, with K given.",
        "The paper finds the ensemble and hierarchical starts best, and the ensemble slowest.",
        "Conover's test has Holm's correction, at the paper's level of 0.05. Intervals are at 95%.",
        MATCHING_NOTE,
    ]
    if not with_r:
        notes.append("ClusterR was not run: it needs Rscript on the PATH, with that package installed.")
    return Report("MDGMM: the starts on simulated data", rows, tables, figures, notes)
