"""Results as text, pictures and pages. Nothing here computes a number."""
