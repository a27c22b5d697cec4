"""Training from stores with PyTorch."""
