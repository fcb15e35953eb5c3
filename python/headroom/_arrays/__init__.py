"""Arrays of NumPy, PyTorch, JAX and others, as the library takes them."""
