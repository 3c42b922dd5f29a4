"""Networks, equations, the fit and the model file."""
