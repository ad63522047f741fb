"""Densities, optima and draws. Knows PyMC; knows no particular model."""
