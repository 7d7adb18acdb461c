"""The regressors: thin estimators over the core."""
