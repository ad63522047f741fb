"""A declaration or a user's PyMC model, with its data, as one Problem."""
