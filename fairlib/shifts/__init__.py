"""The ways in which data can change, one kind to a module."""
