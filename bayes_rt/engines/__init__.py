"""The kernels that integrate latent variables out, and the choice among them."""
