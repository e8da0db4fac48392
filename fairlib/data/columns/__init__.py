"""Parse a raw table's columns according to their roles."""
