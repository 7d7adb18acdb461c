"""The generative classifiers, and the density that they are made of."""
