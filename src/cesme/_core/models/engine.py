"""What a fit asks of either mixture: a run from a partition, and the model that the run gives."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import numpy as np

from ..data.rows import Rows
from ..data.sketch import Labelled
from .model import Model


class State(Protocol):
    """A mixture after an E-step."""

    @property
    def labels(self) -> np.ndarray:
        """Each cell's most probable cluster."""

    @property
    def fills_clusters(self) -> bool:
        """Whether every cluster has a cell."""

    @property
    def criterion(self) -> float:
        """The paper's criterion for CESME; the penalised log-likelihood for the diagonal mixture."""


class Stop(Enum):
    """Why the iterations ended."""

    CONVERGED = auto()
    OUT_OF_ITERATIONS = auto()
    #: The next step would have left a cluster with no cell.
    EMPTY_CLUSTER = auto()


@dataclass(frozen=True)
class Convergence:
    """How the iterations ended."""

    n_iter: int = 1
    stop: Stop = Stop.CONVERGED
    #: The diagonal mixture's objective after each iteration.
    objectives: tuple[float, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether the stopping rule was met."""
        return self.stop is Stop.CONVERGED


@dataclass(frozen=True)
class Run[S: State]:
    """One fit of the sketch."""

    step: S
    convergence: Convergence


def has_settled(new: np.ndarray, old: np.ndarray, share: float | None) -> bool:
    """Tell whether at most `share` of the cells changed cluster; never, if it is None."""
    return share is not None and bool(np.mean(new != old) <= share)


class Engine[S: State](Protocol):
    """A mixture on some genes of a sketch."""

    def run(self, labels: np.ndarray) -> Run[S]:
        """Fit the sketch from a partition."""

    def model(self, run: Run[S], rows: Rows, batches: np.ndarray) -> tuple[Model, Convergence]:
        """Finish a run on all cells."""

    def trained(self, labels: np.ndarray, population: Labelled) -> Model:
        """Return the model of a partition as it is, with no EM. The sketch was drawn from `population`."""

    def single(self) -> Model:
        """Return the model of one cluster."""
