"""Ways to make a model fairer, one to a module."""
