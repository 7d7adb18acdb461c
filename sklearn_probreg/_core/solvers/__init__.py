"""Solvers that minimise a loss over the rows, and know nothing else of the model."""
