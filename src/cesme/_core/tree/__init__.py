"""The tree of cell types: the embedding, the drafts and their test, their average, its cuts, and subtypes."""
