"""What each cluster looks like in every gene, which gives its markers."""

from dataclasses import dataclass

import numpy as np

from ..data.moments import Moments


def standardized_differences(sizes: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return Cohen's d of each cluster against all other cells, clusters by genes."""
    centered = means - sizes @ means / sizes.sum()
    other_means = of_the_others(sizes, centered)
    other_variances = np.maximum(of_the_others(sizes, variances + centered**2) - other_means**2, 0)
    # The small share of the squared gap keeps a gene that is constant on both sides finite.
    gaps = centered - other_means
    return gaps / np.sqrt((variances + other_variances) / 2 + 1e-4 * gaps**2 + 1e-300)


def of_the_others(sizes: np.ndarray, averages: np.ndarray) -> np.ndarray:
    """Turn averages within each cluster into averages over the cells outside it; 0 if there are none."""
    return (sizes @ averages - sizes[:, None] * averages) / np.maximum(sizes.sum() - sizes, 1)[:, None]


@dataclass(frozen=True)
class Profile:
    """Summaries over all cells, clusters by genes."""

    sizes: np.ndarray
    #: Cohen's d of the latent values.
    scores: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    #: Shares of cells above zero; NaN when negative values show that zero has no meaning.
    fractions: np.ndarray
    #: The genes that the fit could use, and those among them in which novelty is judged.
    fitted: np.ndarray
    variable: np.ndarray

    @classmethod
    def of(
        cls,
        latent: Moments,
        observed: Moments,
        fractions: np.ndarray,
        fitted: np.ndarray,
        variable: np.ndarray,
    ) -> "Profile":
        """Finish the sums of a pass over all cells."""
        sizes = observed.sizes
        scores = standardized_differences(sizes, latent.means, latent.scatter / sizes[:, None])
        return cls(
            sizes, scores.astype(np.float32), observed.means, observed.scatter / sizes[:, None],
            fractions.astype(np.float32), np.sort(fitted), np.sort(variable),
        )  # fmt: skip
