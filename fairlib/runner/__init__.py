"""Parallel execution and the result store. Nothing here knows about fairness."""
