"""The source code of a user's class or function, with that of the helpers that it refers to."""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

type Reference = tuple[str, str]  # A module's name, and a name at its top level


def is_user_defined(definition: Any) -> bool:
    """Tell whether a class or function is defined outside nsray.

    Parameters
    ----------
    definition : type or callable

    Returns
    -------
    bool
    """
    return _get_package(definition.__module__) != "nsray"


@cache  # Editing a file does not change the definition that was imported from it.
def collect_source(definition: Any) -> list[str]:
    """Collect the top-level statements that a user's definition depends on.

    References are followed within its package, and into modules that are not installed libraries.
    Comments, docstrings and layout are dropped.

    Parameters
    ----------
    definition : type or callable

    Returns
    -------
    list of str
        Its name and the statements. Only the name if it has no source file, as in a notebook, and
        nothing if it is nsray's.
    """
    if not is_user_defined(definition):
        return []
    parse_module = cache(lambda name: _parse_module(name, _get_package(definition.__module__)))
    pending = {(definition.__module__, definition.__qualname__.partition(".")[0])}
    visited: set[Reference] = set()
    statements: set[str] = set()
    while pending:
        visited.add(reference := pending.pop())
        module_name, name = reference
        for statement in parse_module(module_name):
            imported = dict(_find_imports(statement, module_name))
            if name in _find_assigned_names(statement):
                statements.add(ast.unparse(statement))
                pending |= {*_find_references(statement, module_name), *imported.values()}
            elif name in imported:
                pending.add(imported[name])
        pending -= visited
    return [definition.__qualname__, *sorted(statements)]


def _get_package(module_name: str | None) -> str:
    return str(module_name).partition(".")[0]


def _parse_module(module_name: str, user_package: str) -> list[ast.stmt]:
    """Return a user module's statements without docstrings, and none for any other module."""
    file = Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
    package = _get_package(module_name)
    is_installed = package != user_package and {"site-packages", "dist-packages"} & {*file.parts}
    is_library = is_installed or package == "nsray" or package in sys.stdlib_module_names
    if is_library or file.suffix != ".py" or not file.is_file():
        return []
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return tree.body


def _find_assigned_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(getattr(node, "ctx", None), ast.Store):  # Also `table[key] = value`
        yield from (child.id for child in ast.walk(node) if isinstance(child, ast.Name))
    else:
        for child in ast.iter_child_nodes(node):
            yield from _find_assigned_names(child)


def _find_imports(statement: ast.stmt, module_name: str) -> Iterator[tuple[str, Reference]]:
    for node in ast.walk(statement):
        if isinstance(node, ast.ImportFrom):
            package = sys.modules[module_name].__package__ or module_name
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((alias.asname or alias.name, (source, alias.name)) for alias in node.names)


def _find_references(statement: ast.stmt, module_name: str) -> Iterator[Reference]:
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name):
                yield module_name, name
            case ast.Attribute(value=ast.Name(id=name), attr=attribute):
                if isinstance(owner := vars(sys.modules[module_name]).get(name), ModuleType):
                    yield owner.__name__, attribute
