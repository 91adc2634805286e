"""The table of commands, and the one place where an error becomes a message."""

import sys

import typer

from rulesift_rules.errors import UserError
from rulesift_rules.text import printable

app = typer.Typer(
    help="Learns readable fault rules from SNMP counters, and holds back routine IDS alarms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may be secrets
)


def main() -> None:
    try:
        app()
    except UserError as error:
        sys.exit(f"rulesift: {printable(str(error))}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"rulesift: {printable(where + (error.strerror or str(error)))}")
