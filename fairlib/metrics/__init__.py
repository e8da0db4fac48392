"""Confusion counts, and everything that follows from them."""
