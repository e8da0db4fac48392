"""Datasets: bundled, downloaded, or read from a user's file."""
