"""The commands that make, change and check a store, on one runner that plans, resumes, runs and publishes."""
