"""Gaussian mixtures with one covariance, in the few dimensions that a discriminant spans."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

# Least within-cluster share of any direction's variance, so that a perfect split stays finite.
MIN_WITHIN = 1e-4


@dataclass(frozen=True)
class Projected:
    """A mixture whose covariance is the identity after `rotation`, the most separating direction first."""

    rotation: np.ndarray
    centers: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, posterior: np.ndarray) -> Projected:
        """Run an M-step on centred points, dropping directions in which they do not vary."""
        points = points.astype(np.float64, copy=False)
        weights = np.maximum(posterior.mean(axis=0), 1e-12)
        means = posterior.T @ points / (len(points) * weights[:, None])
        variances, directions = linalg.eigh(points.T @ points / len(points))
        keep = variances > 1e-8 * variances[-1]
        whiten = directions[:, keep] / np.sqrt(variances[keep])
        between, directions = np.linalg.eigh((means @ whiten).T * weights @ (means @ whiten))
        count = len(weights) - 1
        within = np.maximum(1 - between[::-1][:count], MIN_WITHIN)
        rotation = whiten @ directions[:, ::-1][:, :count] / np.sqrt(within)
        rotation *= np.where(means[0] @ rotation > 0, -1, 1)
        return cls(rotation, means @ rotation, weights)

    @property
    def slopes(self) -> np.ndarray:
        """The linear rule's coefficients on the points, one column per cluster."""
        return self.rotation @ self.centers.T

    @property
    def intercepts(self) -> np.ndarray:
        """The linear rule's constants."""
        return np.log(self.weights) - (self.centers**2).sum(axis=1) / 2

    def logits(self, points: np.ndarray) -> np.ndarray:
        """Return the log posterior, up to a constant per cell."""
        return points @ self.slopes + self.intercepts
