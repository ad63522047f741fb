"""From a problem to its results, and the questions that those answer."""
