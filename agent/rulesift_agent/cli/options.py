"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_CONFIG = Path("/etc/rulesift/config.yaml")

ConfigPath = Annotated[Path, Option("--config", "-c", envvar="RULESIFT_CONFIG", help="The config file.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
