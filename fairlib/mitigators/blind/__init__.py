"""Attribute-blind parity: group membership models, the multiplier search and the estimator."""
