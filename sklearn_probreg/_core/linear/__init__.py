"""Linear models with Gaussian noise: from the statistic to the posterior."""
