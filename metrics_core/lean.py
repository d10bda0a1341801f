"""How the bootstrap's kernels compile and load quickly, and the few instructions that they need."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

from metrics_core.jit import OPTIONS, Function
from metrics_core.weights import LANES


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so compiles twice as fast. See `lanes_like`."""
    options: dict[str, Any] = OPTIONS | {"_nrt": False, "no_cfunc_wrapper": True}
    compiled: Any = njit(**options)(function)
    compiled._cache = _LeanCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, compiled)


class _LeanCache(FunctionCache):
    """Loads without first setting up the compiler, which takes longer than a small grading."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


def _lanes_like(_typing_context: Any, like: Any) -> Any:
    kind = types.Array(getattr(like, "dtype", like), 1, "C")

    def emit(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        cell, size = context.get_data_type(kind.dtype), kind.dtype.bitwidth // 8
        utilities: Any = cgutils
        data = utilities.alloca_once(builder, cell, size=LANES)
        utilities.memset(builder, data, cgutils.intp_t(LANES * size), 0)
        array, step = context.make_array(kind)(context, builder), cgutils.intp_t(size)
        shape = [cgutils.intp_t(LANES)]
        context.populate_array(
            array, data=data, shape=shape, strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return kind(like), emit


def _cast_like(_typing_context: Any, like: Any, value: Any) -> Any:
    kind = getattr(like, "dtype", like)
    return kind(like, value), lambda context, builder, _, given: context.cast(
        builder, given[1], value, kind
    )


def _holds_floats(_typing_context: Any, array: Any) -> Any:
    answer = isinstance(array.dtype, types.Float)
    return types.boolean(array), lambda context, *_: context.get_constant(types.boolean, answer)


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


# For use inside a kernel. NumPy's own would each be compiled as a function, for every type.
# A zero for each lane, of the type of an array or a number. It is on the stack: never return it.
lanes_like = cast(Callable[[Any], Any], intrinsic(_lanes_like))
cast_like = cast(Callable[[Any, Any], Any], intrinsic(_cast_like))
holds_floats = cast(Callable[[Any], bool], intrinsic(_holds_floats))
# `prefetch_row(matrix, row)` starts loading that row into the cache.
prefetch_row = cast(Callable[[Any, Any], None], intrinsic(_prefetch_row))
