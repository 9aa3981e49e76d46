"""A whole fit, its outputs, and the novelty of new cells."""
