"""Cases register themselves under their function's name."""

from collections.abc import Awaitable, Callable

from harness.rig import Rig

Case = Callable[[Rig], Awaitable[None]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__] = function
    return function
