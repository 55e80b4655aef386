"""What the scripts' command lines share."""

import argparse
import asyncio
import os
import shutil
import signal


def executable(path: str) -> str:
    if found := shutil.which(path):
        return os.path.abspath(found)
    raise argparse.ArgumentTypeError(f"{path} is not an executable")


def port_range(text: str) -> range:
    low, high = text.split("-")
    return range(int(low), int(high) + 1)


def cancel_on_signals() -> None:
    """A signal cancels the current task, so that it cleans up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
