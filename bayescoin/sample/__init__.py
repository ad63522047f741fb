"""From a density to checked draws."""
