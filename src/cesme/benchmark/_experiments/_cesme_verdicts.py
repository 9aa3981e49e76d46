"""The claims of the CESME paper's simulations, each with many replicates at one point of the grids."""

from functools import partial

import pandas as pd

from .._lineups import BAYES, CESME_STARTS, ON_LATENT, ON_OBSERVED, RULES_FOR_K, SCHEDULES
from .._runner import Case, Method, run
from . import _cesme_grid as paper
from ._cesme_selection import TABLE_1_DELTA
from ._options import Options
from ._report import Report, by_method
from ._statistics import frequency, interval

REPLICATES = 20
#: The starts are compared under a skewed transform and under none. The criterion gets the easier, none.
FEWER_TRANSFORMS = ("exp", "identity")
SETTING = ["scale", "covariance", "transform"]
OURS = "CESME (paper)"


def _of_paper_preset(methods: list[Method], *, but: str) -> list[Method]:
    return [each for each in methods if each.name.endswith("(paper)") and not each.name.startswith(but)]


#: The paper preset itself is the start by Algorithm 2 under the nested schedule.
VARIANTS = [*_of_paper_preset(CESME_STARTS, but="Algorithm 2"), *_of_paper_preset(SCHEDULES, but="nested")]


def _cases(options: Options) -> list[Case]:
    cases, p = [], paper.fixed_p(options)
    for scale in paper.SCALES:
        for setting in paper.grid(options, scale, [(p, paper.FIXED_DELTA)]):
            varied = scale == "printed" and setting["transform"] in FEWER_TRANSFORMS
            cases += [
                Case(setting, partial(paper.simulate, setting), ON_OBSERVED + VARIANTS * varied),
                Case(setting, partial(paper.simulate, setting | {"transform": "identity"}), ON_LATENT),
            ]
    for setting in paper.grid(options, "printed", [(p, TABLE_1_DELTA)], transforms=["identity"]):
        cases.append(Case(setting, partial(paper.simulate, setting), RULES_FOR_K))
    return cases


def _leads(fits: pd.DataFrame, methods: list[Method]) -> pd.DataFrame:
    """Tabulate the paper preset's accuracy, and by how much it exceeds that of others on the same draws."""
    accuracy = by_method(fits, "accuracy", [*SETTING, "replicate"])
    others = [method.name for method in methods if method.name != OURS]
    leads = accuracy[others].rsub(accuracy[OURS], axis=0).add_prefix("less ")
    table = pd.concat([accuracy[OURS], leads], axis=1).dropna()
    return table.groupby(SETTING, sort=False).agg(partial(interval, digits=2))


def build(options: Options) -> Report:
    """Run the comparisons of Figures 3 and 6 and of Table 1."""
    rows = run(_cases(options), options.journal)
    fits, choices = (rows[rows["delta"] == delta] for delta in (paper.FIXED_DELTA, TABLE_1_DELTA))
    compared = fits[~fits["method"].isin([method.name for method in VARIANTS])]
    choices = choices.assign(correct=choices["n_clusters"] == choices["n_classes"])
    tables = {
        "Figure 3: accuracy": by_method(compared, "accuracy", SETTING, partial(interval, digits=2)),
        "Figure 3: the paper preset's lead": _leads(fits, [*ON_OBSERVED, *ON_LATENT]).drop(
            columns=f"less {BAYES.name}"
        ),
        "Figure 6: the lead of Algorithm 2 and of the nested schedule": _leads(fits, VARIANTS),
        "Table 1: how often K = 4 is chosen": by_method(choices, "correct", SETTING[1:], frequency),
    }
    notes = [
        f"p = {paper.fixed_p(options)}, and delta = {paper.FIXED_DELTA} or, for Table 1, {TABLE_1_DELTA:g}.",
        "Intervals are at 95%: Student's for a mean or a paired difference, and Wilson's for a share.",
        paper.SCALE_NOTE,
    ]
    return Report("CESME: the claims of the simulations", rows, tables, {}, notes)
