"""One density per class: from the class statistics to log densities."""
