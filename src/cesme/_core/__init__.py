"""The engine: arrays only, no AnnData.

Imports run one way: fit, models, tree, starts, data, numeric, runtime.
"""
