"""`rulesift run`."""

import logging
import os
import signal

from rulesift_agent.cli.options import DEFAULT_CONFIG, ConfigPath
from rulesift_rules.text import printable


def run(config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Run the daemon. SIGHUP reloads the config and rules; SIGTERM drains and exits."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})  # until the daemon can act on one
    handler = logging.StreamHandler()
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "  # the journal has its own
    handler.setFormatter(_OneLine(f"{stamp}%(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])

    from rulesift_agent.daemon.service import serve  # slow to load, so only once SIGHUP is held back

    serve(config)


class _OneLine(logging.Formatter):
    """A name that came from outside cannot forge a line of the log."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return printable(super().formatMessage(record))
