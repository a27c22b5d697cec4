"""Writes docs/api.md from the docstrings. It reads the source, so signatures are as written and PyTorch stays out."""

import ast
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import prep

ROOT = Path(__file__).parents[1]
MISSING = "**No docstring.**"
# A package shows its `__all__`, and any other module its public functions, classes and constants.
MODULES = [
    *("prep", "prep.training", "prep.training.losses", "prep.recipe", "prep.fields", "prep.source"),
    *(f"prep.geometry.{name}" for name in ("curves", "cameras", "axes", "stereo", "epipolar")),
    *(f"prep.formats.{name}" for name in ("images", "maps", "floats", "hdf5", "mat", "colmap", "poses", "pickles")),
]
# Names that only prep itself uses, by the module or the class that defines them.
INTERNAL = {
    "prep.fields": "decoded_name",
    "prep.formats.images": "plain_suffix",
    "prep.formats.mat": "CLASSES TYPES",
    "prep.geometry.axes": "every spelt",
    "prep.geometry.curves": "RECIPE_SCALE only_where",
    "prep.geometry.epipolar": "NORMS",
    "Curve": "check",
    "Dataset": "generator is_random maps meanings photos read settings",
    "Clips": "settings",
    "Pairs": "settings",
    "Views": "is_random meanings read",
    "Crop": "finish window",
    "Depth": "of to_record",
    "Errors": "of_sums",
    "Field": "has_stray_axes",
    "File": "copy digest duplicates offset on_disk place read_ahead stamp start without_duplicates zipped",
    "Files": "__init__ digest trace",
    "Frame": "cropped finished kind refuse refusing undistorted with_whites_since",
    "Item": "listing present stamp",
    "Manifest": "files in_store of parse",
    "Pass": "recorded_options",
    "Recipe": "described download_help is_built_in mask_classes",
    "Report": "__init__ described source unscored",
    "Source": "__init__ check_exists describe unread",
    "Store": "__init__",
    "Variables": "__init__",
}
HEAD = """# API reference

This page is made from the docstrings. To change it, edit those and run `python docs/make_api.py`.
The aliases in signatures, such as `Location` and `Array`, are spelt out under [Types](#types).
"""


@cache
def parsed(module: str) -> tuple[str, ast.Module]:
    path = ROOT.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
    return source, ast.parse(source)


def definitions(body: list[ast.stmt]) -> dict[str, tuple[ast.stmt, str]]:
    """The statement and the docstring of each name that a block defines. Of overloads, the last counts."""
    found: dict[str, tuple[ast.stmt, str]] = {}
    for index, node in enumerate(body):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                if not any(ast.unparse(each).endswith(".setter") for each in node.decorator_list):
                    found[name] = node, ast.get_docstring(node) or ""
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) | ast.TypeAlias(name=target):
                below = ast.get_docstring(ast.Module(body[index + 1 :], []))
                found[ast.unparse(target)] = node, below or ""
    return found


@cache
def find(module: str, name: str) -> tuple[str, ast.stmt, str] | None:
    """The module, the statement and the docstring of a name, followed through prep's imports."""
    tree = parsed(module)[1]
    if own := definitions(tree.body).get(name):
        return module, *own
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (home := node.module or "").startswith("prep.") and home != module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(home, alias.name)
    return None


def is_shown(owner: str, name: str) -> bool:
    return (name == "__init__" or name[0].isalpha()) and name not in INTERNAL.get(owner, "").split()


class Page:
    """Collects the aliases that signatures use, and the heading under which each definition is shown."""

    def __init__(self) -> None:
        self.aliases: set[str] = set()
        self.headings: dict[ast.stmt, str] = {}

    def code(self, module: str, node: ast.stmt, name: str = "") -> str:
        """A statement as it is written, or of a function its signature under this name."""
        text = ast.get_source_segment(parsed(module)[0], node) or ""
        if isinstance(node, ast.FunctionDef):
            text = " ".join(re.split(r":(?:  #.*)?\n", text[text.index("(") :])[0].split())
            text = name + re.sub(r"(?<=\() ?(?:(?:self|cls)\b,? ?)?|,? (?=\))", "", text)
            text = text.removesuffix(" -> None")
        for word in re.findall(r"\b[A-Z][a-z]\w*", text):
            found = find(module, word)
            if found and found[1] is not node and isinstance(found[1], ast.TypeAlias | ast.Assign):
                self.aliases.add(self.code(found[0], found[1]))
        text = re.sub(r"field\(default_factory=dict.*\)$", "{}", text)
        return re.sub(r" = field\((.*)\)$", lambda call: " = ..." * ("default" in call[1]), text)

    def members(self, module: str, owner: ast.ClassDef) -> Iterator[str]:
        """List items for a class's documented attributes and its methods, with those of bases that are not shown."""
        own = definitions(owner.body)
        if "__init__" in own and isinstance(init := own["__init__"][0], ast.FunctionDef):
            attributes = definitions(init.body).items()
            yield from (item(name[5:], doc) for name, (_, doc) in attributes if doc and name.startswith("self."))
        for name, (node, doc) in own.items():
            if is_shown(owner.name, name) and name != "__init__" and (doc or isinstance(node, ast.FunctionDef)):
                text = self.code(module, node, name)
                marks = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
                text = text.replace("() ->", ":") if "property" in marks else text
                yield item(f"{owner.name}.{text}" if "classmethod" in marks else text, doc)
        for base in owner.bases:
            found = find(module, ast.unparse(base))
            if found and isinstance(found[1], ast.ClassDef) and found[1] not in self.headings:
                yield from self.members(found[0], found[1])

    def entry(self, name: str, module: str, node: ast.stmt, doc: str) -> list[str]:
        if not isinstance(node, ast.ClassDef):
            return [block(wrapped(self.code(module, node, name))), doc or MISSING]
        own = {key: each for key, each in definitions(node.body).items() if is_shown(node.name, key)}
        if "__init__" in own:
            head = wrapped(self.code(module, own["__init__"][0], f"class {name}"))
        else:
            bases = ", ".join(ast.unparse(base) for base in node.bases if ast.unparse(base) != "ABC")
            fields = [self.code(module, n) for n, doc in own.values() if isinstance(n, ast.AnnAssign) and not doc]
            head = "\n    ".join([f"class {name}{f'({bases})' * bool(bases)}{':' * bool(fields)}", *fields])
        return [block(head), doc or MISSING, "\n".join(self.members(module, node))]

    def section(self, module: str) -> Iterator[str]:
        yield from (f"## Module `{module}`", ast.get_docstring(parsed(module)[1]) or MISSING)
        own = {name: each for name, each in definitions(parsed(module)[1].body).items() if is_shown(module, name)}
        if exported := find(module, "__all__"):
            listed = prep.__all__ if module == "prep" else re.findall(r"\w+", ast.unparse(exported[1]))[1:]
            names = sorted(listed, key=lambda name: (name[0].isupper(), name.lower()))
        else:
            names = [name for name, (node, doc) in own.items() if doc or hasattr(node, "body")]
            names += re.findall(r"import (\w+) as \1\b", parsed(module)[0])  # which marks a name as exported
            constants = [node for name, (node, doc) in own.items() if name.isupper() and not doc]
            yield block("\n".join(self.code(module, node) for node in constants)) * bool(constants)
        entries = {name: find(module, name) for name in names if f"{module}.{name}" not in MODULES}
        for name, found in entries.items():
            if not found:
                raise LookupError(f"{module} neither defines nor imports {name}. If it is a module, add it to MODULES.")
            self.headings.setdefault(found[1], f"{module}.{name}")
        for name, found in entries.items():
            if found:
                first = self.headings[found[1]]
                yield f"### `{module}.{name}`"
                yield from self.entry(name, *found) if first == f"{module}.{name}" else [f"See {link(first)}."]


def wrapped(signature: str, indent: str = "    ") -> str:
    """A signature that is broken between parameters, with room for a list's marker and backticks."""
    glued = re.sub(r"(?<!,) | (?!\*|\w+: )", "\0", signature)
    lines = textwrap.wrap(glued, 114, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return signature if "\n" in signature else "\n".join(lines).replace("\0", " ")


def block(code: str) -> str:
    return f"```py\n{code}\n```"


def item(signature: str, doc: str) -> str:
    return f"- `{wrapped(signature, '  ')}`\\\n{textwrap.indent(doc or MISSING, '  ')}"


def link(name: str, prefix: str = "") -> str:
    return f"[`{name}`](#{prefix}{name.replace('.', '').lower()})"


def text() -> str:
    """The whole page."""
    page = Page()
    sections = [part for module in MODULES for part in page.section(module)]
    firsts = (re.split(r"(?<=\.)\s", ast.get_docstring(parsed(module)[1]) or MISSING)[0] for module in MODULES)
    rows = (f"| {link(module, 'module-')} | {first} |" for module, first in zip(MODULES, firsts, strict=True))
    contents = "\n".join(["| module | holds |", "|---|---|", *rows])
    parts = [HEAD.strip(), contents, *sections, "## Types", block("\n".join(sorted(page.aliases)))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/api.md").write_text(text(), encoding="utf-8")
