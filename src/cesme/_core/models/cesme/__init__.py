"""CESME: transforms, a sparse discriminant, and Algorithm 1, which alternates between them."""
