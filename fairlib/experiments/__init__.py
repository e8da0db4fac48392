"""Cross-validated experiments: splits, fits, sensitivity studies and trade-off studies."""
