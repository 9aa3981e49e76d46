"""The scale that a model was fitted on, and bringing new cells to it."""

from dataclasses import dataclass, replace

import numpy as np

from .blocks import with_values
from .depth import Extent, cell_totals, normalized
from .rows import Rows
from .sketch import Sketch

# Cells whose unlogged totals vary less than this were normalised over about these genes.
EVEN_TOTALS = 0.1
# A logged query within this share of the reference's depth is left as it is.
SAME_DEPTH = 0.05
# Totals this close to the target were normalised over exactly these genes.
ROUNDING = 1e-3


@dataclass(frozen=True)
class Scale:
    """The scale of the values that a model was fitted to."""

    #: "even" for logs with one total per cell, "logged" for other logs, "signed", or "unlogged".
    kind: str
    #: The total that the cells are known to have been normalised to, or NaN.
    target: float
    #: Each gene's mean unlogged value.
    masses: np.ndarray

    @classmethod
    def of(cls, sketch: Sketch, target: float) -> "Scale":
        """Read the scale from the values that the fit saw."""
        by_gene = sketch.values.T
        extent, no_masses = Extent.of(by_gene), np.zeros(by_gene.shape[0])
        if extent.negatives:
            return cls("signed", np.nan, no_masses)
        if extent.large or (extent.integers and np.isnan(target)):
            return cls("unlogged", np.nan, no_masses)
        unlogged = with_values(by_gene, np.expm1(by_gene.data))
        totals = unlogged.sum(axis=0)
        kind = "even" if totals.std() < EVEN_TOTALS * totals.mean() else "logged"
        return cls(kind, target, unlogged @ sketch.weights / sketch.weights.sum())

    def match(self, rows: Rows, columns: np.ndarray, query_target: float) -> Rows:
        """Bring a query to this scale. `columns` holds each of the model's genes' place in it, or -1."""
        extent = rows.total(Extent.of)
        self._refuse_other_sign(extent)
        if self.kind in ("signed", "unlogged"):
            return rows
        shared, mass = np.isin(np.arange(rows.shape[1]), columns), self.masses[columns >= 0].sum()
        if extent.needs_normalizing:
            return self._normalized(rows, shared, mass)
        excess = query_target / self.target
        if self.kind == "even":
            totals = cell_totals(rows, shared, logged=True)
            if totals is None:
                raise ValueError(
                    "The reference was fitted on log-normalised values, but the query holds neither those "
                    "nor counts. Pass a layer that does."
                )
            excess = totals.mean() / mass
        if not (excess > 0 and abs(excess - 1) > SAME_DEPTH):
            return rows
        factors = np.full(rows.shape[0], excess, np.float32)
        return replace(rows, size_factors=factors, reading=replace(rows.reading, logged=True))

    def _refuse_other_sign(self, query: Extent) -> None:
        if self.kind == "signed" and (query.needs_normalizing or query.has_dropouts):
            raise ValueError(
                "The query holds counts or their logs, but the reference was fitted on scaled values. "
                "Process the query as the reference was, or refit the reference on counts or their logs."
            )
        if self.kind != "signed" and query.centered:
            raise ValueError(
                "The query holds scaled values, but the reference was fitted on values that are never "
                "negative. Pass a layer of counts or log-normalised values, or query.raw.to_adata()."
            )

    def _normalized(self, rows: Rows, shared: np.ndarray, mass: float) -> Rows:
        """Normalise counts so that the `shared` genes hold `mass`, as they do in the reference."""
        if self.kind == "logged" and not np.isnan(self.target) and not shared.all():
            # The reference is a subset of the genes that it was normalised over, and the query has more.
            shared, mass = np.ones_like(shared), self.target
        elif (
            self.kind == "even"
            and shared.sum() == len(self.masses)
            and abs(mass / self.target - 1) < ROUNDING
        ):
            mass = self.target
        totals = cell_totals(rows, shared)
        assert totals is not None
        return normalized(rows, totals, mass)
