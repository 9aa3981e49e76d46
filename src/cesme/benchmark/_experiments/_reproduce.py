"""Running an experiment by name."""

from collections.abc import Mapping
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from types import ModuleType

from ..._errors import require_choice, require_count
from . import (
    _cesme_real,
    _cesme_selection,
    _cesme_simulation,
    _cesme_starts,
    _cesme_verdicts,
    _mdgmm_real,
    _mdgmm_simulation,
    _panel,
)
from ._options import Options
from ._report import Report

#: Each module has `REPLICATES`, its default, and `build`, which turns the options into a report.
_MODULES: dict[str, ModuleType] = {
    "cesme-real": _cesme_real,
    "cesme-simulation": _cesme_simulation,
    "cesme-selection": _cesme_selection,
    "cesme-starts": _cesme_starts,
    "cesme-verdicts": _cesme_verdicts,
    "mdgmm-simulation": _mdgmm_simulation,
    "mdgmm-real": _mdgmm_real,
    "panel": _panel,
}
#: The names that :func:`reproduce` accepts.
EXPERIMENTS = tuple(_MODULES)
#: Checked before the fits, because most are first needed after them.
EXTRA_LIBRARIES = ("scikit_posthocs", "statsmodels", "tabulate")


def reproduce(
    name: str,
    out: str | PathLike[str],
    *,
    quick: bool = False,
    data: str | PathLike[str] | None = None,
    gene_sets: Mapping[str, str | PathLike[str]] | None = None,
    replicates: int | None = None,
) -> Report:
    """Rebuild tables and figures of the CESME or MDGMM paper, with the printed values beside ours.

    Parameters
    ----------
    name
        `"cesme-real"`, `"cesme-simulation"`, `"cesme-selection"`, `"cesme-starts"`, `"cesme-verdicts"`,
        `"mdgmm-simulation"`, `"mdgmm-real"` or `"panel"`.
    out
        Folder for `NAME.csv`, `NAME.md` and `NAME-*.png`. Each fit is recorded in `NAME.sqlite` as it ends,
        and a later run reuses it if the method, the data and the code are the same.
    quick
        Run a small grid, or the first two datasets.
    data
        Folder of h5ad files with `obs["label"]`, in place of the downloads. `"panel"` needs it, and the
        simulations do not use it.
    gene_sets
        GMT files by name. Each gives a pathway space in `"mdgmm-real"`.
    replicates
        Draws of each simulation, or shuffles and seeds for each dataset. The default depends on `name`.

    Returns
    -------
    Report
        The rows, tables and figures that were written.

    Examples
    --------
    >>> report = cesme.benchmark.reproduce("cesme-selection", "results", quick=True)  # doctest: +SKIP
    >>> report.rows.groupby("method")["n_clusters"].mean()  # doctest: +SKIP
    """
    require_choice("name", name, EXPERIMENTS)
    if replicates is None:
        replicates = 1 if quick else _MODULES[name].REPLICATES
    require_count("replicates", replicates, 1)
    if missing := [library for library in EXTRA_LIBRARIES if find_spec(library) is None]:
        raise ImportError(
            f"Install cesme with its 'reproduce' extra; these are missing: {', '.join(missing)}."
        )
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    options = Options(
        journal=folder / f"{name}.sqlite",
        quick=quick,
        data=None if data is None else Path(data),
        gene_sets={space: Path(path) for space, path in (gene_sets or {}).items()},
        replicates=replicates,
    )
    report = _MODULES[name].build(options)
    report.write(folder, name)
    return report
