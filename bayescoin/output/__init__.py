"""Text, plots, reports and files."""
