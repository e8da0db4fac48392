"""Tables, figures and verdicts for the study of Mittal and Matloff (2024)."""
