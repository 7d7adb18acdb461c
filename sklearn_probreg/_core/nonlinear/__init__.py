"""Curve fitting: any function of its parameters.

`solve` is the one driver. It takes a `CurveProblem` to a `Solution`, from which `model`
makes the fitted model and `profile` its intervals. Values have shape (outputs, rows).
"""
