"""All that the package uses of Numba beyond its public API, to be checked at each new Numba.

A *library* is Numba's unit of LLVM code. A *stored* one becomes an object file, and a *linked* one
is loaded into this process by Numba's JIT. `compiled` is Numba's record of a compiled function, its
`CompileResult`.
"""

import contextlib
import functools
import importlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numba
from llvmlite import ir

NEWEST_TESTED = (0, 68)
_WORD = ir.IntType(64)


@contextlib.contextmanager
def blaming_a_new_numba() -> Iterator[None]:
    """Turn the errors that a changed internal would cause into advice, if Numba is untested."""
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
    from numba.core import callconv, cgutils, codegen, compiler, compiler_lock, cpu, errors
    from numba.core.imputils import lower_constant as lower_constant
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys
    from numba.core.typeconv import Conversion as Conversion
    from numba.core.typing.templates import AttributeTemplate as AttributeTemplate
    from numba.np.ufunc import parallel

    COMPILE_ERRORS = errors.NumbaError, errors.UnsupportedBytecodeError

    class _StoredLibrary(codegen.AOTCodeLibrary):
        """A library that is optimised only once, as a whole.

        Numba would optimise a function three times, and each of its callees too.
        """

        entry: str | None = None  # a subroutine has none

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout

        def _optimize_final_module(self) -> None:
            if not self.entry:
                return
            module = self._final_module
            for symbol in (*module.functions, *module.global_variables):
                if not symbol.is_declaration and symbol.name != self.entry:
                    symbol.linkage = "internal"
            passes = self._codegen._module_pass_manager()
            if isinstance(passes, tuple):
                manager, builder = passes
                manager.run(module, builder)
            else:  # Numba before 0.62
                passes.run(module)

    class _StoredCodegen(codegen.AOTCPUCodegen):
        """A code generator that makes the same kind of object file as the JIT, for any CPU."""

        _library_class = _StoredLibrary

        def _customize_tm_options(self, options: dict[str, Any]) -> None:
            codegen.JITCPUCodegen._customize_tm_options(self, options)

        def _get_host_cpu_name(self) -> str:
            return self._cpu_name


_codegen_for = functools.cache(functools.partial(_StoredCodegen, "oceannb"))


def new_stored_library(cpu_name: str, entry: str | None) -> Any:
    """Return an empty library for an object file, whose only exported function is `entry`.

    A subroutine's library has no entry, and is optimised only as part of each kernel that calls it.
    """
    with compiler_lock.global_compiler_lock:
        library = _codegen_for(cpu_name).create_library("oceannb")
    library.entry = entry
    return library


def new_linked_library(name: str) -> Any:
    """Return an empty library that Numba's JIT will load into this process."""
    return cpu_target.target_context.codegen().create_library(name)


def compile_into(library: Any, function: Any, signature: Any, is_parallel: bool) -> Any:
    """Compile a function into a library, as far as LLVM's IR, and return Numba's record of it."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    flags.auto_parallel = cpu.ParallelOptions(is_parallel)
    flags.nrt = not isinstance(library, _StoredLibrary)  # a user's function may allocate
    contexts = cpu_target.typing_context, cpu_target.target_context
    with compiler_lock.global_compiler_lock:
        arguments, result = signature.args, signature.return_type
        return compiler.compile_extra(*contexts, function, arguments, result, flags, {}, library)


@contextlib.contextmanager
def without_the_library_of_functions() -> Iterator[None]:
    """Compile without loading Numba's implementations of Python's and NumPy's functions.

    Loading them takes half a second. A kernel that only calls an intrinsic needs none of them, and
    a later compile still loads them.
    """
    context = cpu_target.target_context

    def reinstall_loaded() -> None:
        for registry in list(context._registries):  # a new intrinsic goes into one of them
            context.install_registry(registry)

    with compiler_lock.global_compiler_lock:
        rtsys.initialize(context)
        context.load_additional_registries = reinstall_loaded
        try:
            yield
        finally:
            del context.load_additional_registries


def add_entry(compiled: Any, name: str) -> None:
    """Add a function in C's convention that calls the kernel, and finish the kernel's library.

    If the kernel has a result, the entry returns that, or 0 if the kernel raises. Otherwise it
    returns a status: 0 for success, the address of an exception's details, or else Numba's own
    negative code.
    """
    context = cpu_target.target_context
    signature = compiled.signature
    module = context.create_module(name)
    entry = ir.Function(module, ir.FunctionType(_WORD, [_WORD] * len(signature.args)), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    kernel = context.declare_function(module, compiled.fndesc)
    status, result = context.call_conv.call_function(
        builder, kernel, signature.return_type, signature.args, entry.args
    )
    if signature.return_type == numba.types.none:
        details = builder.ptrtoint(status.excinfoptr, _WORD)
        code = builder.sext(status.code, _WORD)
        result = _WORD(0)
        failure = builder.select(status.is_user_exc, details, code)
    else:
        failure = _WORD(0)
    builder.ret(builder.select(status.is_error, failure, result))
    with compiler_lock.global_compiler_lock:
        compiled.library.add_ir_module(module)
        compiled.library.finalize()


def emit_object(library: Any) -> bytes:
    """Return the object file of a finished, stored library."""
    with compiler_lock.global_compiler_lock:
        return library.emit_native_object()


def may_raise(compiled: Any) -> bool:
    """Return whether a compiled function may raise.

    The test is whether its optimised code still holds a pickled exception or an array's data.
    """
    return re.search(r"\.const\.(pickle|array)", compiled.library.get_llvm_str()) is not None


def draws_at_random(compiled: Any) -> bool:
    """Return whether a compiled function, or any that it calls, uses Numba's random states."""
    return re.search(r"@numba_get_\w+_random_state\(", compiled.library.get_llvm_str()) is not None


def emit_call(context: Any, builder: ir.IRBuilder, compiled: Any, arguments: Sequence[Any]) -> Any:
    """Link in a compiled function, and emit a call of it. Its exceptions pass through."""
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments)


def emit_array(
    context: Any, builder: ir.IRBuilder, array_type: Any, itemsize: int, address: Any, shape: Any
) -> ir.Value:
    """Emit Numba's struct for a row-major array at an address. It does not own its memory."""
    array = context.make_array(array_type)(context, builder)
    strides = [_WORD(itemsize)]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.inttoptr(address, array.data.type)
    fields = {"data": data, "shape": shape, "strides": strides, "itemsize": strides[-1]}
    context.populate_array(array, **fields, meminfo=None)
    return array._getvalue()


def tune_for(builder: ir.IRBuilder, cpu: str) -> None:
    """Have LLVM order the current function's instructions as it would for another CPU."""
    # The attributes' own `add` would refuse one that llvmlite does not know.
    set.add(builder.function.attributes, f'"tune-cpu"="{cpu}"')


def emit_memmove(builder: ir.IRBuilder, dst: ir.Value, src: ir.Value, count: ir.Value) -> None:
    cgutils.raw_memmove(builder, dst, src, count, 1)


def emit_memset(builder: ir.IRBuilder, dst: ir.Value, byte: ir.Value, count: ir.Value) -> None:
    cgutils.memset(builder, dst, count, byte)


def emit_raise(context: Any, builder: ir.IRBuilder, status: ir.Value) -> None:
    """Emit code that raises the exception for which a status from `add_entry` stands."""
    has_details = builder.icmp_signed(">", status, _WORD(0))
    code = builder.trunc(status, callconv.errcode_t)
    code = builder.select(has_details, callconv.RETCODE_USEREXC, code)
    details = builder.inttoptr(status, callconv.excinfo_ptr_t)
    numba_status = context.call_conv._get_return_status(builder, code, details)
    with builder.if_then(numba_status.is_error):
        context.call_conv.return_status_propagate(builder, numba_status)


THREAD_COUNT_SYMBOLS = "get_num_threads", "set_num_threads"
"""The C functions of Numba's threading layer that get and set its number of threads.

Numba's own wrappers would compile this process's limit into code that is cached.
"""


def publish_runtime() -> None:
    """Tell LLVM the addresses of Numba's C functions, and of those of its threading layer."""
    numba.get_num_threads()  # this starts the threading layer
    cpu_target.target_context  # noqa: B018 (creating the context publishes the rest)


def would_start_tbb() -> bool:
    """Return whether Numba would choose TBB as its layer if it started its threads now."""
    wanted = str(numba.config.THREADING_LAYER).lower()
    if wanted == "default":
        wanted = numba.config.THREADING_LAYER_PRIORITY[0]
    try:
        parallel._check_tbb_version_compatible()
        importlib.import_module("numba.np.ufunc.tbbpool")
    except ImportError:
        return False
    return wanted not in ("omp", "workqueue")
