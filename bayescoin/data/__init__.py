"""What a user hands in, checked once: tables, files and formulas, as weighted rows."""
