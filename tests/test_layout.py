"""Imports run one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import cesme

ROOT = Path(cesme.__file__).parent
LAYERS = ["runtime", "numeric", "data", "starts", "tree", "models", "fit"]


def imports(folder):
    for path in folder.rglob("*.py"):
        package = ".".join(path.parent.relative_to(ROOT.parent).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_of_the_core_imports_only_those_below_it(layer):
    allowed = tuple(f"cesme._core.{name}." for name in LAYERS[: LAYERS.index(layer) + 1])
    found = set(imports(ROOT / "_core" / layer))
    assert found
    assert not {
        n for n in found if n.startswith(("cesme", "scanpy", "anndata")) and not n.startswith(allowed)
    }


def test_plots_import_no_tool():
    assert not [name for name in imports(ROOT / "pl") if name.startswith("cesme.tl")]
