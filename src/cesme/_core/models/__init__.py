"""The two mixtures, and what they share: the fitted model and its calibration."""
