"""The papers' named starting partitions."""
