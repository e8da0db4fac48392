"""The book's third part: breaking points, adaptation, shift detection and the benchmark."""
