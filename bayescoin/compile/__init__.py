"""From a PyMC graph to one kernel. Only this package touches PyTensor's and Numba's insides."""
