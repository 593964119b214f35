"""The cache key of a kernel, which covers the callees and constants that Numba's own key omits."""

import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np

# Numba's NUMBA_* settings that change the machine code
_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


def compute_kernel_digest(function: Callable[..., Any], options: dict[str, Any]) -> str:
    """Hash all that determines a kernel's machine code, apart from its signature and the CPU.

    Parameters
    ----------
    function : callable
        The kernel's Python function. Its path and line numbers are not hashed.
    options : dict
        Its options for `numba.njit`.

    Returns
    -------
    str
        A SHA-256 digest in hexadecimal.
    """
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    settings = [getattr(numba.config, name) for name in _SETTINGS]
    key = _hash_function(function), [*_describe_value(options)], versions, settings
    return hashlib.sha256(repr(key).encode()).hexdigest()


@functools.cache
def _hash_function(function: Callable[..., Any]) -> str:
    """Hash the bytecode of `function`, and every constant and kernel that it reaches."""
    names, scope = _collect_names(function.__code__), function.__globals__
    parts = [function.__module__, function.__qualname__]
    parts += _describe_value((function.__code__, function.__defaults__))
    for name in names:
        if name in scope:
            parts += _describe_value(scope[name], names)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _collect_names(code: CodeType) -> tuple[str, ...]:
    nested = (_collect_names(value) for value in code.co_consts if isinstance(value, CodeType))
    return sum(nested, code.co_names)


def _describe_value(value: Any, names: tuple[str, ...] = ()) -> Iterator[Any]:
    """Yield what Numba freezes of a global; of a module, its attributes among `names`."""
    if isinstance(value, ModuleType):
        yield [[*_describe_value(vars(value)[name])] for name in names if name in vars(value)]
    elif hasattr(value, "jit_options"):
        yield [*_describe_value(value.jit_options)], _hash_function(value.__wrapped__)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _describe_value(value.co_consts)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", ()), [[*_describe_value(item)] for item in value]
    elif isinstance(value, dict):
        yield from _describe_value(tuple(value.items()))
    elif isinstance(value, set | frozenset):  # Their order differs between processes.
        yield sorted(map(repr, value))
    else:
        yield getattr(value, "__name__", value), getattr(value, "_fields", ())
