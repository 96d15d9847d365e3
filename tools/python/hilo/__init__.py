"""Hilo, a compiler and runtime for XLA's HLO, for users of JAX.

JAX_PLATFORMS=hilo runs an unmodified program on Hilo, with the flags in HILO_FLAGS. The functions
here work whichever back end JAX runs on.
"""

from hilo._dump import Dump, dump
from hilo._find_miscompile import Miscompile, find_miscompile
from hilo._find_nan import Finding, find_nan
from hilo._native import library_path

__all__ = ["Dump", "Finding", "Miscompile", "dump", "find_miscompile", "find_nan", "library_path"]
