"""The store: a Zarr v3 group whose shards prep reads and writes itself."""
