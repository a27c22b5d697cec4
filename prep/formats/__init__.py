"""Bytes to arrays. Every reader takes the bytes of a file, and raises `Damaged` if they are not what it reads."""
