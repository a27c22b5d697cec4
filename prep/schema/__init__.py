"""Typed records: of a store, of a manifest, and of configuration files."""
