"""The pass that turns raw data into a store."""
