"""Numbers from a fit: the comparison, findings, evidence, decisions and tests."""
