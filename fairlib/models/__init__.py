"""Classifiers, their grids and searches, and the networks."""
