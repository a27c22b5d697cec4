"""One module or package for each dataset. Its name, with - for _, is its recipe's name.

A name that starts with _ is no recipe, and holds what several recipes share. A package's `demo.py` generates
its dataset for `prep demo`, and is imported only by `prep.demo.generate`.
"""
