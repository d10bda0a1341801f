"""How kernels are compiled, and the one instruction that numba lacks."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile to run without the GIL. NumPy's error model lets a division be vectorised."""
    return cast(Function, njit(nogil=True, cache=True, error_model="numpy")(function))


def _prefetch_row(_typing_context: Any, matrix: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(matrix)(context, builder, arguments[0])
        index = [context.cast(builder, arguments[1], row, types.intp), cgutils.intp_t(0)]
        locate: Any = cgutils.get_item_pointer
        address = locate(context, builder, matrix, array, index)
        word = ir.IntType(32)
        prefetch = builder.module.declare_intrinsic(
            "llvm.prefetch.p0", fnty=ir.FunctionType(ir.VoidType(), [address.type, *[word] * 3])
        )
        for_reading, keep_in_cache, as_data = word(0), word(3), word(1)
        builder.call(prefetch, [address, for_reading, keep_in_cache, as_data])

    return types.void(matrix, row), emit


# Inside a kernel, `prefetch_row(matrix, row)` starts loading that row into the cache.
prefetch_row = cast(Callable[[Any, Any], None], intrinsic(_prefetch_row))
