"""Reports on periods, on the decomposition of a change in SPD, and on the feature ranking."""
