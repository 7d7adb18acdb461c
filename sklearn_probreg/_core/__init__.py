"""The numerical core: rows -> moments -> posterior -> predictive. No scikit-learn."""
