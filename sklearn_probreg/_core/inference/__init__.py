"""What linear and nonlinear fits share: parameter uncertainty, and prediction from it."""
