"""Mistakes planted in real data, and what `prep check` makes of them."""
