"""Tables, files, formulas and priors: everything a user hands in is checked here, once."""
