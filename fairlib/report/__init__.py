"""Tables, figures, verdicts and publishing. Nothing here fits a model."""
