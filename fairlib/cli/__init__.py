"""The ``fairlib`` command: argument handling only."""
