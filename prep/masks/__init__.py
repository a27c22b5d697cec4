"""Terrain masks: where a photo shows the bare ground that its rendered depth describes."""
