"""Compiles kernels for this processor, and runs a row of them in one call."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from torch import Tensor

from rlx.backend.compiler.kernel import MOST_TENSORS, Kernel

_LOCK = threading.Lock()  # An algorithm's worker thread compiles its own tapes.

# Each row of the table has a kernel's address, and then its arguments. All run, since a thread may wait for any.
_RUNNER = f"""
%row = type [{1 + MOST_TENSORS} x ptr]
define i32 @"kernel"(ptr %table, i64 %count) {{
start:
  br label %next
next:
  %number = phi i64 [0, %start], [%next_number, %next]
  %had_strayed = phi i1 [false, %start], [%has_strayed, %next]
  %place = getelementptr %row, ptr %table, i64 %number
  %row = load %row, ptr %place
  {" ".join(f"%word{i} = extractvalue %row %row, {i}" for i in range(1 + MOST_TENSORS))}
  %strayed = call i1 %word0({", ".join(f"ptr %word{i + 1}" for i in range(MOST_TENSORS))})
  %has_strayed = or i1 %had_strayed, %strayed
  %next_number = add i64 %number, 1
  %has_more = icmp slt i64 %next_number, %count
  br i1 %has_more, label %next, label %stop
stop:
  %status = zext i1 %has_strayed to i32
  ret i32 %status
}}
"""


class CompiledKernel(NamedTuple):
    address: int
    operands: list[tuple[Tensor, int]]  # Each lies so many bytes after a tensor's start.


def compile_kernel(kernel: Kernel) -> CompiledKernel:
    return CompiledKernel(compile_source(kernel.finish()), [(tensor, 0) for tensor in kernel.tensors.values()])


def compile_source(source: str) -> int:
    """The address of its function named `kernel`."""
    with _LOCK:
        return _address_of(source)


class NativeCall:
    """Runs the kernels in order, without the GIL: once for each of `rows`, with each tensor so many strides on."""

    def __init__(
        self,
        kernels: Sequence[CompiledKernel],
        rows: Sequence[int] = (0,),
        stride: Callable[[Tensor], int] = lambda _: 0,
    ) -> None:
        self._kernels = kernels  # Their tensors are kept alive, since the table has the addresses.
        first, strides = np.zeros((2, len(kernels), 1 + MOST_TENSORS), np.int64)
        for number, (address, operands) in enumerate(kernels):
            first[number, : 1 + len(operands)] = address, *(tensor.data_ptr() + at for tensor, at in operands)
            strides[number, 1 : 1 + len(operands)] = [stride(tensor) for tensor, _ in operands]
        self._table = first + np.multiply.outer(rows, strides)
        runner, self._arguments = compile_source(_RUNNER), (self._table.ctypes.data, len(rows) * len(kernels))
        self._run = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64)(runner)
        self.words = runner, *self._arguments  # For native code to make this call by.

    def __call__(self) -> None:
        if self._run(*self._arguments):
            raise IndexError("An index is out of range, in a compiled gather or scatter.")


def vector_lanes() -> int:
    return 16 if _features().get("avx512f") else 8


@cache
def _features() -> Any:
    return llvm.get_host_cpu_features()


@cache
def _address_of(source: str) -> int:
    machine, engine = _engine()
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.get_function("kernel").name = name = f"rlx_kernel_{_address_of.cache_info().currsize}"
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization, tuning.loop_unrolling = True, False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine.add_module(module)
    engine.finalize_object()
    return engine.get_function_address(name)


@cache
def _engine() -> tuple[Any, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(llvm.get_host_cpu_name(), _features().flatten(), jit=True)
    return machine, llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
