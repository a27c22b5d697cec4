"""Telling whether the user's code that this process runs is still the text on disk."""

import contextlib
import hashlib
import importlib
import importlib.util
import os
import socket
import struct
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from prep.errors import PrepError
from prep.usercode import imports, values
from prep.usercode.imports import Module, digests


class _Import(NamedTuple):
    """A module's spec, which a reload replaces, and the digests that it and all that it imports had at that time."""

    spec: ModuleSpec | None
    texts: dict[str, str]


_imports: dict[str, _Import] = {}
# For each class of the user's, the text of its file and the digests of its imported modules when it was defined.
_definitions: WeakKeyDictionary[type, tuple[bytes | None, dict[str, str]]] = WeakKeyDictionary()


def _spec_of(name: str) -> ModuleSpec | None:
    return getattr(sys.modules[name], "__spec__", None)


def _changed_since_start(file: Path) -> bool:
    import psutil

    return bool(file.stat().st_ctime > psutil.Process().create_time() - 2)


def _compiled_from_other_text(file: Path) -> bool:
    """Whether the bytecode cache, which each import brings up to date, has another time or size for this file."""
    with contextlib.suppress(OSError, struct.error), open(importlib.util.cache_from_source(str(file)), "rb") as cache:
        flags, *then = struct.unpack("<4x3I", cache.read(16))
        now = [int(file.stat().st_mtime) & 0xFFFFFFFF, file.stat().st_size]
        return not (flags or sys.dont_write_bytecode or then == now) and _changed_since_start(file)
    return False


def _reached(name: str, modules: Mapping[str, Module]) -> set[str]:
    found, waiting = set[str](), [name]
    while waiting:
        if (name := waiting.pop()) and name not in found:
            found.add(name)
            # `from module import constant` is listed as module.constant.
            waiting += modules[name].imports if name in modules else [name.rpartition(".")[0]]
    return found & modules.keys()


def _outdated(modules: Mapping[str, Module]) -> list[str]:
    """The imported modules that are older than their text, or than that of one which they import, innermost first."""
    now, found = digests({name: module for name, module in modules.items() if name in sys.modules}), []
    for name in now:
        spec, known = _spec_of(name), _imports.get(name)
        if not known or known.spec is not spec:
            texts = {each: now[each] for each in _reached(name, modules) if each in now}
            if not known and _compiled_from_other_text(modules[name].file):
                texts[name] = ""
            known = _imports[name] = _Import(spec, texts)
        if any(now.get(each, digest) != digest for each, digest in known.texts.items()):
            found.append(name)
    return sorted(found, key=lambda name: len(_imports[name].texts))


def is_users(code: object) -> bool:
    return not values.module_of(code).startswith("prep.")


def note_definition(kind: type) -> None:
    """Record the texts that a class is made from, while its module is being run."""
    if kind.__module__ in sys.modules and is_users(kind):
        modules, file = imports.modules_of(kind), imports.source_of(kind)
        _outdated(modules)
        texts = {name: _imports[name].texts[name] for name in modules if name in sys.modules}
        _definitions[kind] = file.read_bytes() if file else None, texts


def version(kind: object) -> str:
    """The version of a recipe or a pass. For the user's own, it covers its code and its modules, so it shows any edit.

    Refuses code that was edited, and not imported again.
    """
    number = getattr(kind, "version", 1)
    if isinstance(kind, type) and not is_users(kind):
        return str(number)
    modules, file = imports.modules_of(kind), imports.source_of(kind)
    now = digests(modules)
    present = file.read_bytes() if file else None
    text, then = _definitions.get(kind, (present, {})) if isinstance(kind, type) else (None, {})
    outdated = _outdated(modules)
    edited = [modules[name].file for name in (*outdated, *(n for n in then if now.get(n, then[n]) != then[n]))]
    if file and text != present and kind.__module__ != "__main__":  # a script may be edited while it runs
        edited.append(file)
    if edited:
        raise PrepError(
            f"{edited[0]} was edited after this Python imported it or your code, so old code would run. "
            f"Reload {''.join(f'{name}, then ' for name in outdated)}the recipe or pass, or start Python again."
        )
    text = (text or values.digest(kind)[0].encode()) + "".join(now.values()).encode()
    return f"{number}+{hashlib.sha256(text).hexdigest()[:12]}"


def _forget_edited(modules: Mapping[str, Module]) -> None:
    """Make the next import of these modules run their present text."""
    unknown = (
        module.file
        for name, module in modules.items()
        if name in sys.modules and (name not in _imports or _imports[name].spec is not _spec_of(name))
    )
    if any(map(_changed_since_start, unknown)) or _outdated(modules):
        for name in modules:  # all, as one may hold on to what it took from another
            sys.modules.pop(name, None)
    for file, _ in modules.values():
        # The bytecode cache misses an edit of the same length within the same second.
        with contextlib.suppress(OSError):
            if os.stat(cached := importlib.util.cache_from_source(str(file))).st_mtime_ns <= file.stat().st_ctime_ns:
                os.unlink(cached)
    importlib.invalidate_caches()


def prepare(recipe_file: Path) -> None:
    """Make the imports of a recipe's file give the present text of the user's modules. Call it before running it."""
    _forget_edited(imports.closure(imports.imports_of(recipe_file)))


def use(expected: Mapping[str, str]) -> None:
    """Make a worker run the same text of the user's modules as the client has. It may have outlived an edit."""
    modules = {name: Module(file, []) for name in expected if (file := imports.file_of(name))}
    for name, digest in digests(modules).items():
        if digest != expected[name]:
            raise PrepError(
                f"The worker on {socket.gethostname()} has another text of {modules[name].file}, which your code "
                "imports. Give every worker the same."
            )
    _forget_edited(modules)
