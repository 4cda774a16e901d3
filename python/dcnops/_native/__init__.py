"""The C library from Python, for dcnops.numpy and dcnops.torch. It needs NumPy alone."""
