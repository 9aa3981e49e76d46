"""Neighbours, components, K-means and Ward's method on dense points."""
