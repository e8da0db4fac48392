"""Analysis of distribution shift between periods: tests, decompositions and policies."""
