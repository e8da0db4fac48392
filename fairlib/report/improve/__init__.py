"""The terminal, JSON and HTML output of `improve` and `apply`."""
