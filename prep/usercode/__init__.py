"""The user's own modules that a recipe imports, so that an edit to one never leaves old samples in a store."""

from prep.usercode.edits import fingerprint, note_definition, prepare, use
from prep.usercode.imports import digests, modules_of

__all__ = ["digests", "fingerprint", "modules_of", "note_definition", "prepare", "use"]
