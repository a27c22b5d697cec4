"""The user's recipes and passes: telling when they have been edited, and where they have failed."""

from prep.usercode.edits import is_users, note_definition, prepare, use, version
from prep.usercode.failures import Failures
from prep.usercode.imports import digests, modules_of

__all__ = ["Failures", "digests", "is_users", "modules_of", "note_definition", "prepare", "use", "version"]
