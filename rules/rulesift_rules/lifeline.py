"""Ends a child process whose parent has gone, even by SIGKILL and even from another host."""

import os
import threading
from collections.abc import Callable


def when_input_closes(act: Callable[[], object]) -> None:
    """Call `act`, in another thread, when the parent's end of standard input closes.

    The parent writes one byte to arm this, so that a launcher which passes on no input does not end the job.
    """

    def watch() -> None:
        if os.read(0, 1):
            while os.read(0, 1):
                pass
            act()

    threading.Thread(target=watch, daemon=True).start()
