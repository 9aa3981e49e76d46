"""Models in stages: the first gives the types, and each later one divides some earlier clusters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data.blocks import Block
from ..numeric.softmax import softmax
from .model import Model
from .reach import Reach


@dataclass(frozen=True)
class Stage:
    """A model of the cells in the groups that it `takes`."""

    takes: np.ndarray
    model: Model
    #: Of the same clusters, if they are types.
    reach: Reach | None = None

    @property
    def models(self) -> list[Model]:
        """The model, and its reach if it has one."""
        return [self.model] if self.reach is None else [self.model, self.reach]


class Classified(NamedTuple):
    """Each cell's leaf, and two tables of cells by leaves."""

    leaves: np.ndarray
    posterior: np.ndarray
    #: Calibrated. What a row lacks to 1 is the probability that no cluster stands for the cell.
    probabilities: np.ndarray


class _Visit(NamedTuple):
    """The cells of a block that one stage takes, and what it makes of them."""

    rows: np.ndarray
    block: Block
    logits: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Classifier:
    """Group 0 is all cells. Each stage's clusters are the next groups; those that none takes are leaves."""

    stages: tuple[Stage, ...]
    #: The group of each leaf.
    leaves: np.ndarray

    @classmethod
    def of(cls, model: Model, reach: Reach | None = None) -> Classifier:
        """Return the classifier of one stage."""
        return cls((Stage(np.zeros(1, dtype=int), model, reach),), 1 + np.arange(len(model.means)))

    @cached_property
    def starts(self) -> np.ndarray:
        """The first group of each stage, and then the number of groups."""
        return np.cumsum([1, *(len(stage.model.means) for stage in self.stages)])

    def grafted(self, replaced: np.ndarray, branch: Classifier) -> Classifier:
        """Hand the cells of some leaves to a `branch`, whose leaves take the place of the first."""
        shift, (root, *others) = self.starts[-1] - 1, branch.stages
        stages = (
            replace(root, takes=self.leaves[replaced]),
            *(replace(stage, takes=stage.takes + shift) for stage in others),
        )
        leaves = np.insert(np.delete(self.leaves, replaced), replaced.min(), branch.leaves + shift)
        return Classifier(self.stages + stages, leaves)

    def changed(self, change: Callable[[Any], Any]) -> Classifier:
        """Apply a function to every model, in order."""
        stages = (Stage(stage.takes, *map(change, stage.models)) for stage in self.stages)
        return replace(self, stages=tuple(stages))

    def _visits(self, block: Block, batches: np.ndarray, first: np.ndarray | None) -> Iterator[_Visit]:
        groups = np.zeros(len(batches), dtype=int)
        for start, stage in zip(self.starts, self.stages, strict=False):
            rows = np.flatnonzero(np.isin(groups, stage.takes))
            own = block if len(rows) == len(groups) else block[rows]
            logits = stage.model.logits(own, batches[rows])
            labels = logits.argmax(axis=1) if first is None or start > 1 else first
            groups[rows] = start + labels
            yield _Visit(rows, own, logits, labels)

    def classify(self, block: Block, batches: np.ndarray, first: np.ndarray | None = None) -> Classified:
        """Pass a block through the stages; `first` overrules the labels of the first.

        A stage sees only the cells that were given to it, and shares the others' probability out evenly.
        """
        groups, belonging = np.zeros(len(batches), dtype=int), np.ones(len(batches), np.float32)
        tables = np.ones((self.starts[-1], 2, len(batches)), np.float32)
        visits = self._visits(block, batches, first)
        for start, stage, (rows, own, logits, labels) in zip(self.starts, self.stages, visits, strict=False):
            taken, clusters = tables[stage.takes].sum(axis=0), tables[start : start + logits.shape[1]]
            clusters[:] = taken / logits.shape[1]
            for kind, temperature in enumerate((1, stage.model.temperature)):
                clusters[:, kind, rows] = taken[kind, rows] * softmax(logits / temperature)[0].T
            groups[rows] = start + labels
            if stage.reach is not None:
                belonging[rows] = stage.reach.belonging(own, batches[rows], labels)
        places = np.zeros(self.starts[-1], np.int32)
        places[self.leaves] = np.arange(len(self.leaves))
        return Classified(places[groups], tables[self.leaves, 0].T, (tables[self.leaves, 1] * belonging).T)
