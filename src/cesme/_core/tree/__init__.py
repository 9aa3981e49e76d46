"""The tree of cell types: the embedding, the leaves, their merging and the cuts."""
