"""Read files as raw tables, and write outputs."""
