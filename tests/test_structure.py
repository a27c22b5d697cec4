"""The order of the packages, and what each may know."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import prep
from prep import registry

ROOT = Path(__file__).parents[1]
# Imports point down this list. Within one line they may point either way, but form no cycle.
ORDER = [
    "__main__ recipes",
    "cli",
    "corpus",
    "viewing",
    "demo report exporting",
    "training evaluation masks",
    "passes",
    "cluster checking",
    "manifest store",
    "registry recipe options usercode kinds",
    "source formats geometry",
    "schema",
    "fields places locking locations units errors",
]
RANK = {package: rank for rank, line in enumerate(ORDER) for package in line.split()}
FILES = {
    ".".join(["prep", *path.relative_to(top).with_suffix("").parts]): path
    for top, folder in ((ROOT / "prep", "."), (ROOT, "recipes"))
    for path in (top / folder).rglob("*.py")
    if path != ROOT / "prep/__init__.py"
}
TREES = {name: ast.parse(path.read_text()) for name, path in FILES.items()}
MODULES = {name.removesuffix(".__init__") for name in FILES}


def imports(name):
    """The modules of prep that one imports, also within functions, and through `prep`'s own names."""
    found = set()
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = ".".join([*(name.split(".")[: -node.level] if node.level else ()), *filter(None, [node.module])])
            found |= {f"{module}.{a.name}" if f"{module}.{a.name}" in MODULES else module for a in node.names}
            found |= {prep._HOMES.get(alias.name) for alias in node.names if module == "prep"}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "prep":
            found.add(prep._HOMES.get(node.attr))
    return found & MODULES


def package(name):
    return name.split(".")[1]


def strings(name):
    return [n.value for n in ast.walk(TREES[name]) if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def test_imports_point_down():
    assert "prep.kinds" in imports("prep.store.reader") and "prep.passes.convert.run" in imports("prep.cli.run")
    assert not [(a, b) for a in FILES for b in imports(a) if RANK[package(b)] < RANK[package(a)]]


def test_imports_form_no_cycle():
    modules = {name.removesuffix(".__init__"): imports(name) - {name.removesuffix(".__init__")} for name in FILES}
    packages = {name: set() for name in RANK}
    for name, imported in modules.items():
        packages[package(name)] |= set(map(package, imported)) - {package(name)}
    for graph in (modules, packages):
        assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_no_recipe_imports_another():
    for name in (name for name in FILES if package(name) == "recipes"):
        others = {module.split(".")[2] for module in imports(name) if module.startswith("prep.recipes.")}
        assert not [other for other in others - {name.split(".")[2]} if not other.startswith("_")], name


def test_no_recipe_imports_its_generator():
    for name in (name for name in FILES if package(name) == "recipes" and not name.endswith(".demo")):
        assert not [module for module in imports(name) if "demo" in module.split(".")], name


def test_the_lower_packages_spell_no_flag():
    lower = [name for name in FILES if package(name) in ("geometry", "formats", "store", "kinds", "schema")]
    assert not [name for name in lower if re.search(r"--[a-z]", FILES[name].read_text())]


def test_no_general_module_branches_on_a_dataset():
    general = [name for name in FILES if package(name) != "recipes"]
    assert not [(name, text) for name in general for text in strings(name) if text.lower() in registry.built_in()]


def test_only_masks_and_the_released_names_know_terrain():
    knowing = {name for name in FILES if "terrain" in FILES[name].read_text().lower()}
    # The field's name, and the recipe's attribute that lists its classes.
    others = {name for name in knowing if package(name) not in ("masks", "recipes", "demo")} - {"prep.cli.masks"}
    assert others == {"prep.fields", "prep.recipe"}


def test_no_two_classes_share_a_name():
    classes = Counter(n.name for tree in TREES.values() for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in classes.items() if count > 1] == ["Dataset"]  # both are in the released manual


def test_every_exported_name_exists():
    assert all(getattr(prep, name).__doc__ for name in prep.__all__)
