"""Plots, as scikit-learn displays. Matplotlib is imported when one is drawn."""
