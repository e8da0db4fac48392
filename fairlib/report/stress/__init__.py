"""Reports on an audit of a user's data: terminal text, JSON, and the sections of the page."""
