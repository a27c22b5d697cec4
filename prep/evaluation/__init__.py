"""Scoring predictions against a store, without torch."""
