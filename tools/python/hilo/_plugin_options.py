"""What the plugin may ask of Python while it runs programs. See tools/pjrt/python.h."""

import ctypes

from hilo import _call_site, _callbacks, _interrupts, _native


def options() -> dict[str, int]:
    """The address of each function, by the name of its option. It also prepares JAX for Ctrl-C."""
    _interrupts.make_reads_interruptible()
    set_interrupt = ctypes.cast(ctypes.pythonapi.PyErr_SetInterrupt, ctypes.c_void_p)
    return {
        "callback_dispatcher": _native.lend(_callbacks.dispatch),
        "call_site": _native.lend(_call_site.describe),
        "interrupt_query": _native.lend(_interrupts.ctrl_c_raises),
        "set_interrupt": set_interrupt.value or 0,
    }
