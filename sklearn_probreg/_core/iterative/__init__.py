"""Fits with no closed form: other noise families, and nonlinear models."""
