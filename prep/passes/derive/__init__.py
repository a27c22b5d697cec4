"""The passes that add fields to a finished store."""
