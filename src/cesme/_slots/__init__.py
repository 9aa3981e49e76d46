"""The AnnData side: reading input, owning slots, and recovering the names of clusters."""
