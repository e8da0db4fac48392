"""Evaluation of predictions: every metric, in every scenario, with its verdict."""
