"""Runs a CUDA kernel's own LLVM IR on the host, with host memory as the device's."""

import ctypes
import functools
import itertools
import re
import threading

import llvmlite.binding as llvm
import ml_dtypes
import numpy as np

from oceannb.backends import cuda as backend
from oceannb.backends.cuda import simulator
from oceannb.engine import calls

from . import cubins
from .processes import DEADLINE

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_REGISTERS = [f"{name}.{axis}" for name in ("tid", "ctaid", "nctaid", "ntid") for axis in "xyz"]
# Pointers are written with their types, which the oldest supported LLVM needs.
_TABLE = "[12 x i32]"
_GLOBALS = f"@registers = global {_TABLE} zeroinitializer\n@on_barrier = global void()* null\n"
_LIBDEVICE = {"sqrt": "llvm.sqrt", "sin": "llvm.sin", "fabs": "llvm.fabs"}
_DECLARED = "".join(
    f"declare {real} @{name}.f{bits}({real})\n"
    for name in _LIBDEVICE.values()
    for real, bits in (("float", 32), ("double", 64))
)


def _rounder(dtype):
    """PTX's `cvt.rn`: its first operand goes to the high half, and any NaN becomes 0x7FFF."""

    @ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_float, ctypes.c_float)
    @np.errstate(all="ignore")
    def rounds(high, low):
        pair = np.array([low, high], "f4")
        return int(np.where(pair == pair, pair.astype(dtype).view("u2"), 0x7FFF).view("u4")[0])

    return rounds


_ROUNDERS = {"f16x2": _rounder(np.float16), "bf16x2": _rounder(ml_dtypes.bfloat16)}


def _stand_in(name):
    """A host definition of one of the GPU's intrinsics."""
    if register := re.fullmatch(r"llvm\.nvvm\.read\.ptx\.sreg\.(.+)", name):
        place = _REGISTERS.index(register[1])
        slot = f"getelementptr({_TABLE}, {_TABLE}* @registers, i32 0, i32 {place})"
        return "i32", "", f"%r = load volatile i32, i32* {slot}\nret i32 %r"
    if name == "llvm.nvvm.barrier0":
        return "void", "", "%f = load void()*, void()** @on_barrier\ncall void %f()\nret void"
    if name.startswith("llvm.nvvm.mulhi"):
        bits = 32 if name.endswith(".ui") else 64
        own, wide = f"i{bits}", f"i{2 * bits}"
        body = f"""%x = zext {own} %a to {wide}\n%y = zext {own} %b to {wide}
            %p = mul {wide} %x, %y\n%h = lshr {wide} %p, {bits}
            %r = trunc {wide} %h to {own}\nret {own} %r"""
        return own, f"{own} %a, {own} %b", body
    if name.startswith("llvm.nvvm.cvt."):
        rounds = ctypes.cast(_ROUNDERS[name.rpartition(".")[2]], ctypes.c_void_p)
        body = f"""%f = inttoptr i64 {rounds.value} to i32(float, float)*
            %r = call i32 %f(float %a, float %b)\nret i32 %r"""
        return "i32", "float %a, float %b", body
    operation, size = re.fullmatch(
        r"(?:llvm\.nvvm\.|__nv_)([a-z]+)(?:\.rn\.([fd]))?", name
    ).groups()
    real, bits = ("float", 32) if size == "f" else ("double", 64)
    if operation in _LIBDEVICE:
        call = f"call {real} @{_LIBDEVICE[operation]}.f{bits}({real} %a)"
        return real, f"{real} %a", f"%r = {call}\nret {real} %r"
    return real, f"{real} %a, {real} %b", f"%r = f{operation} {real} %a, %b\nret {real} %r"


class HostKernel:
    """`edit` changes the IR first, to make a kernel wrong on purpose."""

    def __init__(self, library, edit=lambda text: text):
        names = set()
        intrinsic = r'@"((?:llvm\.nvvm\.|__nv_)[\w.]+)"'
        module = llvm.parse_assembly("")
        for text in map(edit, library.llvm_strs):
            text = re.sub(r'asm +"cvt\.rn\.(\w+)[^"]*", "=r,f,f"', r'@"llvm.nvvm.cvt.\1"', text)
            for name in set(re.findall(r'@"llvm\.nvvm\.cvt\.\w+"', text)):
                text += f"\ndeclare i32 {name}(float, float)"
            names |= set(re.findall(intrinsic, text))
            text = re.sub(r"(?m)^target .*$| addrspace\(\d\)|ptx_kernel ", "", text)
            text = re.sub(intrinsic, r'@"host.\1"', text.replace("addrspacecast", "bitcast"))
            module.link_in(llvm.parse_assembly(text))
        definitions = [(name, *_stand_in(name)) for name in names]
        texts = [
            f'define {kind} @"host.{name}"({a}) {{\n{body}\n}}'
            for name, kind, a, body in definitions
        ]
        module.link_in(llvm.parse_assembly(_GLOBALS + _DECLARED + "\n".join(texts)))
        target = llvm.Target.from_default_triple()
        machine = target.create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1
        )
        module.triple = target.triple
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self._entry = self._engine.get_function_address(library._entry_name)
        address = self._engine.get_global_value_address
        self._registers = (ctypes.c_int32 * 12).from_address(address("registers"))
        self._on_barrier = ctypes.c_void_p.from_address(address("on_barrier"))
        self._has_barrier = "llvm.nvvm.barrier0" in names

    def run(self, blocks, threads, words):
        entry = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))(self._entry)
        across, down = threads
        ids = list(itertools.product(range(across), range(down)))
        for block in range(blocks):
            self._registers[3:] = [block, 0, 0, blocks, 1, 1, across, down, 1]
            if self._has_barrier:
                self._run_in_turns(ids, lambda: entry(*words))
                continue
            for self._registers[:2] in ids:
                entry(*words)

    def _run_in_turns(self, ids, body):
        """Each thread runs to its next barrier, and then wakes the next, in a ring."""
        turns = [threading.Semaphore(0) for _ in ids]
        current = 0

        def wait(me):
            nonlocal current
            assert turns[me].acquire(timeout=60)
            current, self._registers[:2] = me, ids[me]

        def barrier():
            me = current
            turns[(me + 1) % len(ids)].release()
            wait(me)

        def thread(me):
            wait(me)
            body()
            turns[(me + 1) % len(ids)].release()

        callback = ctypes.CFUNCTYPE(None)(barrier)
        self._on_barrier.value = ctypes.cast(callback, ctypes.c_void_p).value
        workers = [threading.Thread(target=thread, args=(me,)) for me in range(len(ids))]
        for worker in workers:
            worker.start()
        turns[0].release()
        for worker in workers:
            worker.join(DEADLINE)
            assert not worker.is_alive()


@functools.cache
def _checked(kernel):
    built, store_bits = cubins.build(kernel), None
    if kernel.dispatcher.__name__ == "each_element" and kernel.identity:
        graph, *_, work = kernel.identity
        store_bits = min(8 * graph.target.size * work.width, 128) if work.stores_vectors else None
    assert cubins.faults(built, store_bits, own_arithmetic=bool(kernel.identity)) == []
    return HostKernel(built.library)


def load(device, kernel, blocks):
    host = _checked(kernel)
    return lambda stream, *words: host.run(min(blocks, 2), kernel.threads, words)


def install(monkeypatch, load=load):
    """Two cards, in the host's memory."""
    cubins.pretend_hopper(monkeypatch)
    calls.plans.clear()  # a plan holds the kernels that it has loaded
    own = {"load": load, "device_count": lambda: 2, "capability": lambda _: cubins.CAPABILITY}
    runtime = type("Emulated", (), vars(simulator) | own)
    monkeypatch.setattr(backend, "what_is_missing", lambda: None)
    monkeypatch.setattr(backend, "runtime", lambda: runtime)
