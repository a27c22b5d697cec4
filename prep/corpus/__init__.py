"""A corpus: many stores, described in one `prep.toml` and built on one cluster."""
