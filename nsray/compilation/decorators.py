"""The decorators that compile nsray's kernels with Numba."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from nsray.compilation.kernel_cache import compile_with_cache

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]

# NaN and infinity carry meaning here, so the flags that assume them away stay off.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz"},
    "nogil": True,
}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel on first use, release the GIL, and cache the machine code on disk.

    Parameters
    ----------
    function : Function
        A function that Numba can compile in nopython mode.

    Returns
    -------
    Function
        The kernel, callable from Python and from other kernels.
    """
    return cast(Function, _create_kernel(function, _OPTIONS))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, and force inlining into the calling kernel.

    Parameters
    ----------
    function : Function
        A small function that is called in an inner loop.

    Returns
    -------
    Function
        The kernel, callable from Python and from other kernels.
    """
    return cast(Function, _create_kernel(function, _OPTIONS | {"forceinline": True}))


def _create_kernel(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    # Deferred to the first call, when every global that the cache key covers is defined.
    get_entry_point = functools.cache(lambda: compile_with_cache(function, options))

    @functools.wraps(function)
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        return get_entry_point()(*arguments, **keywords)

    # Another kernel calls this overload, which needs neither a Python wrapper nor a cache entry.
    overload(kernel, jit_options=options, strict=False)(lambda *arguments, **keywords: function)
    vars(kernel)["jit_options"] = options
    return kernel
