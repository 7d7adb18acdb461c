"""The ready curves, and the search that finds their starts."""
