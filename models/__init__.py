"""The built-in models: one short declaration a file."""
