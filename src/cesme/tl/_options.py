"""The options of the two clustering tools, and how they are recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._estimators import CESME, MDGMM
from .._slots.reading import batch_columns

#: What to do in place of the options of scanpy's tools that have no counterpart here.
SCANPY_HABITS = {
    "resolution": "It chooses the number of clusters; for more or fewer, use cesme.tl.cut or n_clusters.",
    "use_raw": "Run it on adata.raw.to_adata().",
}


@dataclass(frozen=True)
class Options:
    """The keywords that say which values a tool reads and writes."""

    layer: str | None
    use_rep: str | None
    mask_var: Any
    batch_key: str | Sequence[str] | None
    restrict_to: tuple[str, Sequence[str]] | None
    normalize: bool | str
    latent: bool

    @property
    def reads(self) -> list[tuple[str, str | None]]:
        """The places and names of the slots that the fit depends on."""
        return [
            ("layers", self.layer),
            ("obsm", self.use_rep),
            *(("obs", own) for own in batch_columns(self.batch_key)),
        ]


def make_estimator[E: (CESME, MDGMM)](kind: type[E], options: Mapping[str, Any], **arguments: Any) -> E:
    """Build a tool's estimator, saying what to use in place of an option that it lacks."""
    known = [name for name in kind().get_params() if name not in (*arguments, "normalize")]
    for name in options:
        if name not in known:
            advice = SCANPY_HABITS.get(name, f"Besides its named arguments it takes {', '.join(known)}.")
            raise TypeError(f"This tool has no option {name!r}. {advice}")
    return kind(**arguments, **options)


def _storable(params: dict[str, Any]) -> dict[str, Any]:
    """Leave out None, and put arrays for the sequences that files cannot hold."""
    arrays = {
        name: np.array(value, dtype=object if name == "batch_key" else None)
        for name, value in params.items()
        if np.ndim(value)
    }
    return {name: value for name, value in (params | arrays).items() if value is not None}


def recorded_options(options: Options) -> dict[str, Any]:
    """Return the options that were not None, in types that files can hold."""
    params = dict(vars(options))
    if options.restrict_to is not None:
        column, values = options.restrict_to
        params["restrict_to"] = {
            "key": column,
            "categories": np.atleast_1d(values).astype(str).astype(object),
        }
    return _storable(params)


def recorded_params(estimator: CESME | MDGMM, options: Options) -> dict[str, Any]:
    """Return the same of the estimator's parameters and the options."""
    init = estimator.init if isinstance(estimator.init, str) else "labels"
    return _storable({"method": estimator.method, **estimator.get_params(), "init": init}) | recorded_options(
        options
    )
