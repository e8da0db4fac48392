"""Estimates and confidence intervals. This package knows nothing about fairness."""
