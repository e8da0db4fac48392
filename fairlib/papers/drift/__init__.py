"""The book's part on natural distribution shift."""
