"""Curve fitting: any function of its parameters."""
