"""What a stored result depends on besides its settings: the package's code, and the user's own."""

import hashlib
import inspect
import site
import sys
import sysconfig
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..training.runs import Stages
from ..variants.plugins import REGISTERED

PACKAGE = Path(__file__).parent.parent
BYSTANDERS = (
    "cli",
    "course",
    "released",
    "benchmark",
    "report.py",
    "results_page.py",
    "verdicts.py",
    "plots.py",
    "compare.py",
)
DECLARATIONS = [PACKAGE / f"experiments/{name}.py" for name in ("controlar", "frido", "photos")]
LIBRARIES = (str(PACKAGE), sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@cache
def code_fingerprint() -> str:
    """Changes with any file of ours that can change a result, so that an edited model is trained again."""
    files = sorted(path for path in PACKAGE.rglob("*.py") if path not in DECLARATIONS)
    texts = [path.read_bytes() for path in files if not {*BYSTANDERS} & {*path.relative_to(PACKAGE).parts}]
    return hashlib.sha256(b"".join(texts)).hexdigest()


def own_definitions(recipe: Stages) -> list[object]:
    """An outline of each registered definition that `recipe` names."""
    used = {*vars(recipe.generator).items(), *(("control", kind) for kind in recipe.generator_training.kinds)}
    return [outline(REGISTERED[key], []) for key in sorted(REGISTERED) if key in used]


def in_library(value: object) -> bool:
    module = inspect.getmodule(value)
    if module is sys.modules["__main__"]:  # the user's, even where a tool such as a profiler started it
        return False
    if file := getattr(module, "__file__", None):
        return any(Path(file).is_relative_to(folder) for folder in LIBRARIES)
    return module is not None and module.__name__ in sys.builtin_module_names  # a notebook has no file either


def outline(value: Any, parents: list[int]) -> object:
    """Its code and all that this refers to. Bytecode, since a notebook's class has no source to read."""
    if id(value) in parents:
        return "itself"
    each = partial(outline, parents=[*parents, id(value)])
    if isinstance(value, FunctionType | type | ModuleType) and in_library(value):
        return value.__name__
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, each(value.co_consts)
    if isinstance(value, FunctionType):
        used = {
            name: value.__globals__[name] for name in names_in(value.__code__) if name in value.__globals__
        }
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return each([value.__code__, value.__defaults__, value.__kwdefaults__, used, cells])
    if isinstance(value, type | ModuleType):
        members = {
            k: x for k, x in vars(value).items() if isinstance(x, FunctionType) or not k.startswith("_")
        }
        return each([members, getattr(value, "__bases__", ())])
    if isinstance(value, partial):
        return each([value.func, value.args, value.keywords])
    if isinstance(value, staticmethod | classmethod | property):
        return each(value.fget if isinstance(value, property) else value.__func__)
    if isinstance(value, dict):
        return [(repr(key), each(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [each(item) for item in value]
    if hasattr(value, "state_dict"):
        return repr(value), each([type(value), value.state_dict()])
    return value.tolist() if hasattr(value, "tolist") else repr(value)  # a large array's repr has gaps


def names_in(code: CodeType) -> list[str]:
    inner = (name for const in code.co_consts if isinstance(const, CodeType) for name in names_in(const))
    return sorted({*code.co_names, *inner})
