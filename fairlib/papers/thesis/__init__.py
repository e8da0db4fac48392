"""Tables, figures and verdicts for the sensitivity studies of Vegter (2021)."""
