"""What a store holds and where it came from: recording it, comparing it, and checking a store against it."""
