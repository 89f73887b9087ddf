"""All that the package uses of Numba beyond its public API. A new Numba is checked here alone."""

import contextlib
import importlib
import pickle
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir

NEWEST_TESTED = (0, 68)
_WORD = ir.IntType(64)


@contextlib.contextmanager
def blaming_a_new_numba() -> Iterator[None]:
    """Explain the errors that a renamed or changed internal would cause."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        if tuple(map(int, numba.__version__.split(".")[:2])) <= NEWEST_TESTED:
            raise
        major, minor = NEWEST_TESTED
        raise RuntimeError(
            f"oceannb does not work with Numba {numba.__version__} ({error}); "
            f"upgrade oceannb, or install 'numba<{major}.{minor + 1}'"
        ) from error


with blaming_a_new_numba():
    from numba.core import callconv, cgutils, compiler, compiler_lock, errors, serialize
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys
    from numba.misc import appdirs
    from numba.np.ufunc import parallel

    COMPILE_ERRORS = errors.NumbaError, errors.UnsupportedBytecodeError
    CPU_NAME: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
    """The triple, the model and the instruction sets, each marked + or -, that Numba targets."""


def user_cache_folder() -> Path:
    return Path(appdirs.AppDirs(appname="numba", appauthor=False).user_cache_dir)


def compile_and_dump(dispatcher: Any, signature: Any, keep: bool) -> tuple[Any, bytes | None]:
    """Numba's record of the compiled function, and what `load` takes."""
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature.args]
    library = compiled.library
    # LLVM hands the machine code to a Python callback, which Ctrl-C may have cut short.
    if not keep or library._compiled_object is None:
        return compiled, None
    module = library._final_module
    names = {x.name for x in (*module.functions, *module.global_variables) if not x.is_declaration}
    (_, _, (machine_code, _)), *rest = compiled._reduce()
    return compiled, serialize.dumps((machine_code, names, rest))


def load(code: bytes) -> Any:
    """Numba would give LLVM the code from a Python callback, where Ctrl-C crashes the process."""
    machine_code, names, rest = pickle.loads(code)
    context = cpu_target.target_context
    with compiler_lock.global_compiler_lock:
        # Stored code needs only Numba's allocator, not the registries that are slow to load.
        rtsys.initialize(context)
        engine = context.codegen()._engine
        engine._ee.add_object_file(binding.ObjectFileRef.from_data(machine_code))
        engine._defined_symbols |= names
        empty = context.codegen().create_library("stored")._final_module.as_bitcode()
        return compiler.CompileResult._rebuild(context, ("stored", "bitcode", empty), *rest)


def entry_points(compiled: Any, for_c: bool) -> tuple[Any, int]:
    """The function as Python calls it, and the address at which compiled code does."""
    name = compiled.fndesc.llvm_cfunc_wrapper_name if for_c else compiled.fndesc.llvm_func_name
    return compiled.entry_point, compiled.library.get_pointer_to_function(name)


def may_raise(compiled: Any) -> bool:
    """Whether an exception, which is pickled, or an array's data is left in its optimised code."""
    return re.search(r"\.const\.(pickle|array)", compiled.library.get_llvm_str()) is not None


def emit_call(context: Any, builder: ir.IRBuilder, compiled: Any, arguments: Sequence[Any]) -> Any:
    """Link in a compiled function, and call it. Its exceptions pass through."""
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments)


def emit_array(
    context: Any, builder: ir.IRBuilder, kind: Any, itemsize: int, address: Any, shape: Any
) -> ir.Value:
    """A row-major array that owns nothing."""
    array = context.make_array(kind)(context, builder)
    strides = [_WORD(itemsize)]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.inttoptr(address, array.data.type)
    fields = {"data": data, "shape": shape, "strides": strides, "itemsize": strides[-1]}
    context.populate_array(array, **fields, meminfo=None)
    return array._getvalue()


def emit_call_by_address(
    context: Any, builder: ir.IRBuilder, address: ir.Value, signature: Any, arguments: Sequence[Any]
) -> Any:
    """Call a function that returns nothing. The result is its status."""
    convention, returns = context.call_conv, signature.return_type
    kind = convention.get_function_type(returns, signature.args)
    function = builder.inttoptr(address, kind.as_pointer())
    return convention.call_function(builder, function, returns, signature.args, arguments)[0]


def tune_for(builder: ir.IRBuilder, cpu: str) -> None:
    """Order one function's instructions as for another CPU. llvmlite's own `add` would refuse."""
    set.add(builder.function.attributes, f'"tune-cpu"="{cpu}"')


def emit_raise_if_failed(context: Any, builder: ir.IRBuilder, status: Any) -> None:
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.return_status_propagate(builder, status)


def emit_failed(status: Any) -> ir.Value:
    return status.is_error


def emit_memmove(builder: ir.IRBuilder, dst: ir.Value, src: ir.Value, count: ir.Value) -> None:
    cgutils.raw_memmove(builder, dst, src, count, 1)


def emit_memset(builder: ir.IRBuilder, dst: ir.Value, byte: ir.Value, count: ir.Value) -> None:
    cgutils.memset(builder, dst, count, byte)


def emit_keep_failure(builder: ir.IRBuilder, status: Any, record: ir.Value) -> None:
    """Write an exception into the two words at an address, for another thread to raise."""
    words = builder.inttoptr(record, _WORD.as_pointer())
    builder.store(builder.sext(status.code, _WORD), words)
    builder.store(builder.ptrtoint(status.excinfoptr, _WORD), builder.gep(words, [_WORD(1)]))


def emit_raise_kept(context: Any, builder: ir.IRBuilder, code: ir.Value, details: ir.Value) -> None:
    kept = (
        builder.trunc(code, callconv.errcode_t),
        builder.inttoptr(details, callconv.excinfo_ptr_t),
    )
    emit_raise_if_failed(context, builder, context.call_conv._get_return_status(builder, *kept))


THREAD_COUNT_SYMBOLS = "get_num_threads", "set_num_threads"
"""In C. Numba's wrappers would compile this process's limit into code that is cached."""


def thread_limit() -> int:
    """`numba.get_num_threads`, which would start Numba's threads."""
    started = parallel._is_initialized
    return parallel._get_num_threads() if started else numba.config.NUMBA_NUM_THREADS


def would_start_tbb() -> bool:
    """Whether TBB is the layer that Numba would choose if it started its threads now."""
    wanted = str(numba.config.THREADING_LAYER).lower()
    if wanted == "default":
        wanted = numba.config.THREADING_LAYER_PRIORITY[0]
    try:
        parallel._check_tbb_version_compatible()
        importlib.import_module("numba.np.ufunc.tbbpool")
    except ImportError:
        return False
    return wanted not in ("omp", "workqueue")
