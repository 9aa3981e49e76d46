"""An experiment's results, and the files that they are written to."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

#: Sharp at the width of a docs page, and small enough to keep in a repository.
FIGURE_DPI = 110


@dataclass(frozen=True)
class Report:
    """The results of :func:`reproduce`.

    Attributes
    ----------
    title
        What was reproduced.
    rows
        One row for each dataset, replicate and method.
    tables
        Summaries by title.
    figures
        Figures by the name that their file ends in.
    notes
        What a reader needs to know to compare the tables with the paper.

    Examples
    --------
    >>> rows = pd.DataFrame({"method": ["SC"], "replicate": [0], "refusal": [""]})
    >>> cesme.benchmark.Report("A run", rows, {}, {}, []).to_markdown().splitlines()[0]
    '# A run'
    """

    title: str
    rows: pd.DataFrame
    tables: Mapping[str, pd.DataFrame]
    figures: Mapping[str, Figure]
    notes: Sequence[str]

    def to_markdown(self) -> str:
        """Return the notes and tables, with the number of replicates and any refused fits."""
        notes = [f"Replicates of each setting: {self.rows['replicate'].nunique()}.", *self.notes]
        tables = dict(self.tables)
        refused = self.rows[self.rows["refusal"] != ""]
        if len(refused):
            summary = refused.groupby("method", sort=False)["refusal"].agg(fits="size", example="first")
            tables["Fits that were refused, each scored as one cluster"] = summary
        sections = [f"## {_escaped(title)}\n\n{_markdown(table)}" for title, table in tables.items()]
        return "\n\n".join([f"# {self.title}", "\n".join(f"- {note}" for note in notes), *sections]) + "\n"

    def write(self, folder: Path, name: str) -> None:
        """Write `NAME.csv`, `NAME.md` and a PNG file for each figure."""
        self.rows.map(_as_text).rename(columns=_as_text).to_csv(folder / f"{name}.csv", index=False)
        links = ""
        for suffix, figure in self.figures.items():
            figure.savefig(folder / f"{name}-{suffix}.png", dpi=FIGURE_DPI, bbox_inches="tight")
            links += f"\n![{suffix}](<{name}-{suffix}.png>)\n"
        (folder / f"{name}.md").write_text(f"{self.to_markdown()}\n## Figures\n{links}", encoding="utf-8")


def _as_text(value: object) -> object:
    """Put a quote before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _escaped(text: object) -> str:
    """Keep text on one line, and Markdown from reading a table, a tag, a link or emphasis into it."""
    return re.sub(r"[\\|<`*\[$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", re.sub(r"[\r\n]+", " ", str(text)))


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _markdown(table: pd.DataFrame) -> str:
    cells = table.astype(object).map(_cell).reset_index().astype(str)
    return cells.map(_escaped).rename(columns=_escaped).to_markdown(index=False, disable_numparse=True)


def by_method(
    rows: pd.DataFrame, value: str, index: Sequence[str], summary: str | Callable = "mean"
) -> pd.DataFrame:
    """Summarise a value with a column for each method, all in the order that they were run."""
    table = rows.pivot_table(value, list(index), "method", summary, sort=False)
    return table.reindex(columns=rows["method"].unique())


def with_clusters(scores: pd.DataFrame, rows: pd.DataFrame, digits: int) -> pd.DataFrame:
    """Write the median number of clusters beside each dataset's score, and add a row of means."""
    text = f"{{:.{digits}f}}".format
    clusters = by_method(rows, "n_clusters", ["dataset"], "median")
    table = (scores.map(text) + clusters.map(" ({:g})".format)).mask(scores.isna())
    means = scores.mean().map(text).to_frame("mean").T
    return pd.concat([table, means]).rename_axis("dataset")
