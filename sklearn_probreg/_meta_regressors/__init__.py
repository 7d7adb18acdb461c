"""Regressors that wrap another one, and learn what its noise is like."""
