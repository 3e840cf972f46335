"""Finding each answer in a submitted notebook, with just the statements that it depends on.

The rest never runs. So grading takes seconds, and a cell that crashes or hangs costs only what needs it.
"""

import ast
import re
import symtable
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from IPython.core.inputtransformer2 import TransformerManager

from ..errors import InputError
from ..text_files import read_json

MOST_ATTEMPTS = 6  # for one exercise: the last ones in the notebook


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    sets: set[str]
    reads: set[str]  # as it runs
    reads_later: set[str]  # when a function that it defines is called


@dataclass(frozen=True)
class Attempt:
    statements: tuple[str, ...]
    answer: str  # an expression


def analyse(node: ast.stmt) -> Statement:
    def outer_names(table: symtable.SymbolTable) -> set[str]:
        own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
        return own.union(*map(outer_names, table.get_children()))

    top = symtable.symtable(ast.unparse(node), "cell", "exec")
    sets = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    reads = {s.get_name() for s in top.get_symbols() if s.is_referenced()}
    inner = set[str]().union(*map(outer_names, top.get_children()))
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return Statement(node, sets, reads, inner)
    changed = {name for part in ast.walk(node) if (name := changed_in_place(part))}
    return Statement(
        node,
        sets | changed | ({"*"} if "import *" in ast.unparse(node) else set()),
        reads | changed | inner,
        set(),
    )


def changed_in_place(node: ast.AST) -> str:
    """The x of `x += 1`, `x[0] = 1` or `x.append(1)`."""
    if isinstance(node, ast.AugAssign):
        node = node.target
    elif (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Call)
        and isinstance(node.value.func, ast.Attribute)
    ):
        if not re.fullmatch(r"append|extend|insert|add|update|sort|reverse|\w+_", node.value.func.attr):
            return ""
        node = node.value.func
    elif not (isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store)):
        return ""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def program_for(answer: ast.expr, statements: Sequence[Statement], position: int) -> Attempt:
    """The statements behind `answer` as it stands at `position`, each after those that it needs."""
    chosen: list[int] = []
    visited: set[int] = set()

    def need(names: set[str], before: int) -> None:
        for name in sorted(names):
            setters = [i for i, statement in enumerate(statements) if name in statement.sets and i != before]
            # If nothing above sets it, its cell was moved down.
            nearest = [i for i in setters if i < before][-1:] or setters[:1]
            for i in (i for i in (setters if name == "*" else nearest) if i not in visited):
                visited.add(i)
                need(statements[i].reads, i)
                chosen.append(i)
                need(statements[i].reads_later, position)

    need({"*", *analyse(ast.Expr(answer)).reads}, position)
    return Attempt(tuple(ast.unparse(statements[i].node) for i in chosen), ast.unparse(answer))


def checks_in(node: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    for call in (part for part in ast.walk(node) if isinstance(part, ast.Call)):
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if (
            ast.unparse(call.func).rpartition(".")[2] == "check"
            and len(given) == 2
            and isinstance(given[0], ast.Constant)
        ):
            yield str(given[0].value), given[1]


def code_cells(path: Path) -> list[str]:
    notebook = read_json(path)
    try:
        return ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    except (KeyError, TypeError):
        raise InputError(f"{str(path)!r} is not a notebook.") from None


def find_attempts(path: Path) -> dict[str, list[Attempt]]:
    """By exercise. One whose only cell has a syntax error has no attempts."""
    statements, attempts = list[Statement](), dict[str, list[Attempt]]()
    for cell in code_cells(path):
        try:
            code = TransformerManager().transform_cell(re.sub(r"(?m)^%%?(time|capture)\b *", "", cell))
            statements += [analyse(node) for node in ast.parse(code).body]
        except (SyntaxError, ValueError, RecursionError):
            attempts |= {name: [] for name in re.findall(r"""check\(\s*["']([\d.]+)""", cell)}
    for position, statement in enumerate(statements):
        for name, answer in checks_in(statement.node):
            # The student may also have answered further down, and run the check again.
            found = [program_for(answer, statements, where) for where in (position, len(statements))]
            attempts[name] = list(dict.fromkeys([*attempts.get(name, []), *found]))[-MOST_ATTEMPTS:]
    return attempts
