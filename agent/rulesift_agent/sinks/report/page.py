"""Puts the page together. Every list on it is cut short and every chart binned, so its size is bounded."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rulesift_agent.core.backtest import Run
from rulesift_agent.core.history import History
from rulesift_agent.sinks.report import tables, wording
from rulesift_agent.sinks.report.axis import TimeAxis
from rulesift_agent.sinks.report.plots import rule_plots
from rulesift_agent.sinks.report.timeline import timeline
from rulesift_agent.sinks.report.volume import volume


def write_report(
    path: Path,
    run: Run,
    history: History,
    *,
    title: str = "Replay",
    sources: Sequence[str] = (),
    running: Run | None = None,
    rules_file: Path | None = None,
    note: str = "",
) -> None:
    """With `running`, `run` is a candidate, and the page compares the two.

    `rules_file` is where the rules can be approved, if that is not the state folder.
    """
    result = run.backtest
    axis = TimeAxis(result.start, result.end)
    rules = tables.fault_rules(run)
    template = _environment().get_template("page.html")
    page = template.render(
        title=title,
        sources=sources,
        note=note,
        rules_file=rules_file,
        run=run,
        result=result,
        tally=run.tally,
        has_counters=result.end > result.start,
        axis=axis,
        lanes=timeline(result, axis),
        kinds=tables.fault_kinds(result),
        fault_rules=rules,
        plots=rule_plots([use.rule for use in rules], result, history),
        volume=volume(run.tally),
        held=tables.held_back(run),
        comparison=running and tables.comparison(running, run),
        changes=running and tables.rule_changes(running.rules, run.rules),
    )
    path.write_text(page, "utf-8")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=wording.shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({function.__name__: function for function in wording.FILTERS})
    return environment
