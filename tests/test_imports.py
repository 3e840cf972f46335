"""Imports run one way: a file may use its own layer and those below, and no two files need each other."""

import ast
import subprocess
import sys
from fnmatch import fnmatch
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from helpers import ROOT

METHOD = "vq encoder conditional_decoding prefilling orders model sampling backbones.* frido.*"
LAYERS = [  # from the top
    "__main__ __init__ cli.*",
    "course.*",
    "experiments.*",
    "recipes training.* released.* metrics.evaluation",
    "pipeline.* metrics.*",
    "variants.* datasets.*",
    "controls.*",
    METHOD,
    "common.*",
]
FILES = {
    ".".join(p.with_suffix("").parts[len(ROOT.parts) + 1 :]): p for p in ROOT.glob("minicontrolar/**/*.py")
}


def imports_of(name):
    package = f"minicontrolar.{name}".rpartition(".")[0]
    for node in ast.walk(ast.parse(FILES[name].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = resolve_name("." * node.level + (node.module or ""), package).split(".")[1:]
            for alias in node.names:
                options = [*base, alias.name], [*base, alias.name, "__init__"], base, [*base, "__init__"]
                yield next(found for parts in options if (found := ".".join(parts)) in FILES)


def layer(name):
    return next(i for i, patterns in enumerate(LAYERS) if any(fnmatch(name, p) for p in patterns.split()))


def test_imports_run_one_way():
    graph = {name: set(imports_of(name)) for name in FILES}
    assert [(name, used) for name in graph for used in graph[name] if layer(used) < layer(name)] == []
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_the_command_line_and_the_controls_start_without_torch():
    code = "import sys, minicontrolar.cli, minicontrolar.datasets; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
