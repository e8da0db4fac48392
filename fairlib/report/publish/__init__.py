"""Execute the notebooks, build the book's HTML pages and typeset its PDF."""
