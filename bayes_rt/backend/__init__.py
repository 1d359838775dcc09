"""Every use of a private interface of PyTensor, numba or nutpie."""
