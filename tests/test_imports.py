"""Imports run one way: a file may use its own layer and those below, and no two files need each other."""

import ast
from fnmatch import fnmatch
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from helpers import ROOT

LAYERS = [  # from the top
    "__main__ __init__ cli.*",
    "teaching.* course.* sketch.* experiments.* benchmark.*",
    "recipes stages loading fine_tuning pipeline evaluation tasks.* training card "
    "released.pipeline released.__init__ released.imitation "
    "frido.recipes frido.task frido.pipeline frido.evaluation frido.examples frido.naming",
    "judge agreement metrics losses datasets.* controls lines masks images tensors arguments text_files "
    "checkpoints model_folders files released.files",
    "model sampling vq encoder conditional_decoding prefilling fusions orders layers text_encoder "
    "backbones.* speed.* frido.* released.*",
    "errors devices prompts pretrained optimizers parallel layouts",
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
