"""What the MDGMM paper's two experiments share: its metrics, and its comparison of the starts."""

import pandas as pd

from .._lineups import PRESETS
from ._statistics import compare_methods, format_p, interval

#: The paper's names for the scores of `metrics.score`.
METRICS = {"ari": "ARI", "nmi": "NMI", "mcc": "MCC", "accuracy": "MMM", "error_rate": "error rate"}
LOWER_IS_BETTER = "error rate"
MATCHING_NOTE = (
    "Clusters are matched to classes before MCC and the error rate, so the error rate is 1 - MMM. "
    "The paper's two differ, so it probably did not match them."
)


def compare_starts(rows: pd.DataFrame) -> pd.DataFrame:
    """Test the starts of each preset against each other, and against ClusterR's where it ran."""
    findings = {}
    for preset in PRESETS:
        family = rows[rows["method"].str.endswith((f"({preset})", "(ClusterR)"))]
        family = family.assign(method=family["method"].str.removesuffix(f" ({preset})"))
        for metric in METRICS.values():
            p_value, wins = compare_methods(family, metric, higher_is_better=metric != LOWER_IS_BETTER)
            findings[preset, metric] = {"Kruskal-Wallis p": format_p(p_value), "Conover": "; ".join(wins)}
    return pd.DataFrame(findings).T.rename_axis(["preset", "metric"])


def _leads(rows: pd.DataFrame, unit: list[str], first: str) -> pd.Series:
    """Return by how much one start of the paper preset exceeds the others' and ClusterR's ARI, in pairs."""
    ari = rows.pivot_table("ARI", unit, "method", sort=False).filter(regex="paper|ClusterR")
    own = ari.pop(f"{first} (paper)")
    found = ari.rsub(own, axis=0).apply(interval).add_prefix("less ")
    return pd.concat([pd.Series({"datasets": len(own), "ARI": interval(own)}), found])


def lead_tables(parts: dict[str, pd.DataFrame], unit: list[str]) -> dict[str, pd.DataFrame]:
    """Tabulate the leads of the paper's two best starts, with a row for each part of the results."""
    return {
        f"The lead of the {first} start, with 95% intervals": pd.DataFrame(
            {name: _leads(part, unit, first) for name, part in parts.items()}
        ).T
        for first in ("ensemble", "hierarchical")
    }


def median_seconds(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """Tabulate the median time of a fit, its start included, for each method."""
    return rows.pivot_table("seconds", "method", by, "median", sort=False)
