"""The Gaussian mixture with diagonal covariances."""
