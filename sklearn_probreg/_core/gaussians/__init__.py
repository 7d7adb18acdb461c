"""One Gaussian a class: from the class statistics to log densities."""
