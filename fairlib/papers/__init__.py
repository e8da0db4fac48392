"""Code that only the book uses: study protocols, claims, tables and figures."""
