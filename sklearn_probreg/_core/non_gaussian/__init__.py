"""Linear models with non-Gaussian noise, fitted row by row."""
