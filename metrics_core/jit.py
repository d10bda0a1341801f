"""Kernels that load numba when they are first called, since many jobs call none."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the GIL. NumPy's error model lets a division be vectorised.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    return cast(Function, update_wrapper(_Kernel(function), function))


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _compiled(self) -> Any:
        from numba import njit

        return njit(cache=True, **OPTIONS)(self._function)

    def __call__(self, *given: Any, **named: Any) -> Any:
        return self._compiled(*given, **named)

    @property
    def _numba_type_(self) -> Any:
        """So that another kernel can call it."""
        return self._compiled._numba_type_
