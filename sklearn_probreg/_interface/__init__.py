"""What every estimator shares: reading inputs, checking parameters, and storage."""
