"""Noise families, and the predictive distributions made of them."""
