"""Judging a fitted model: its distribution through wrappers, scorers and plots."""
