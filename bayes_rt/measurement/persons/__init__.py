"""What a fit or an item table says about persons."""
