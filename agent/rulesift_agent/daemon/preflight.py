"""Finds what a start or a reload would refuse, and what would only fail later, without doing either."""

import os
from collections.abc import Callable
from pathlib import Path

from rulesift_agent.config.reading import Reading
from rulesift_agent.daemon.setup import load_setup, merged
from rulesift_agent.sinks.receivers import receivers
from rulesift_agent.sources.labels import read_labels
from rulesift_agent.sources.snmp.targets import read_target_file, target_files
from rulesift_agent.store.state import Store, is_state_folder
from rulesift_rules.ruleset import RuleSet
from rulesift_rules.text import counted


def preflight(path: Path, warn: Callable[[str], None]) -> str:
    """Raises UserError, or sums up what the config asks for."""
    setup = load_setup(path)
    config, snmp = setup.config, setup.config.snmp
    if os.access(config.state_dir, os.R_OK) and is_state_folder(config.state_dir):
        with Store(config.state_dir, create=False) as store:
            merged(setup, store.operator_rules.get() or RuleSet(), store.rules.current().rules)
    listed = (
        read_target_file(file, source, snmp) for source in snmp.file_sd for file in target_files(source)
    )
    alarms = config.alarms
    counts = {
        "target": len(snmp.targets) + sum(map(len, listed)),
        "alarm source": len(alarms.files) + bool(alarms.mqtt) + bool(alarms.syslog),
        "receiver": len(receivers(config)),
        "rule": len(setup.rules.rules),
        "label": len(read_labels(config.labels, Reading())) if config.labels else 0,
    }
    for file in alarms.files:
        if not os.access(file.path, os.R_OK):
            warn(f"{file.path}: missing, or not readable by this user; the daemon would wait for it")
    if not counts["target"] and not counts["alarm source"]:
        warn(f"{path}: names no target and no source of alarms, so the daemon would have nothing to do")
    return ", ".join(counted(count, name) for name, count in counts.items() if count)
