"""What is read from a fit or an item table. Nothing here samples."""
