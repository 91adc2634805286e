"""Ends a child process whose parent has gone, even by SIGKILL and even from another host."""

import os
import threading
from collections.abc import Callable


def when_input_closes(act: Callable[[], object], armed: bool = True) -> None:
    """Call `act`, in another thread, when the parent's end of standard input closes.

    Unless `armed`, wait for a first byte: a launcher that passes on no input must not end the job.
    """

    def watch() -> None:
        if armed or os.read(0, 1):
            while os.read(0, 1):
                pass
            act()

    threading.Thread(target=watch, daemon=True).start()
