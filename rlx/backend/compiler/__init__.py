"""Turns a tape of small torch operators into machine code, through the LLVM that Numba brings."""
