"""Depth curves, cameras and resampling."""
