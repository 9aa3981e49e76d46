"""Blocks of rows, their sums, the kind of values, the sketch and its knots."""
