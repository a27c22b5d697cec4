"""One file for each dataset. A file's name, with - for _, is its recipe's name."""
