"""Noise whose variance differs between rows, learned from the residuals of a fit."""
