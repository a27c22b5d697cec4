"""Kinds of field."""
