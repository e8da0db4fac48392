"""The audits that users run: `fairlib.stress` and `fairlib.monitor`."""
