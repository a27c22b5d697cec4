"""The raw data: any number of folders and archives, seen as one tree."""

from prep.source.file import File
from prep.source.tree import Source, join

__all__ = ["File", "Source", "join"]
