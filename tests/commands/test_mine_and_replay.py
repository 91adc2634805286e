import html
import json
import random
import re
import shlex

import pytest
import yaml

from rulesift_rules.errors import UserError
from rulesift_rules.times import DAY, iso
from tests.processes import rulesift
from tests.traces import FAULTS, START, STEP, alarm_rows, write_alarms, write_counters, write_table


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def mined(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mined")
    counters, labels = write_counters(folder)
    printed = cli("mine", counters, write_alarms(folder), "--labels", labels, "--out", folder / "rules.yaml")
    (folder / "printed").write_text(printed)
    return folder


def test_mining_prints_its_rules_and_writes_plain_yaml(mined):
    rules = yaml.safe_load((mined / "rules.yaml").read_text())
    [fault] = (rule for rule in rules["anomaly_rules"] if rule["label"] == "backlog")
    assert f"IF {fault['when'][0]} THEN backlog" in (mined / "printed").read_text()
    assert [(rule["match"]["sid"], rule["state"]) for rule in rules["suppressions"]] == [
        (1001, "active"),
        (1002, "proposed"),
    ]


def test_replay_finds_each_fault_from_its_first_window_to_its_last(cli, mined, tmp_path):
    options = "--rules", mined / "rules.yaml", "--labels", mined / "labels.csv", "--out", tmp_path, "--json"
    figures = cli("replay", mined / "counters.csv", *options)
    named = [row for row in lines(tmp_path / "incidents.jsonl") if row["label"] == "backlog"]
    assert [(row["start"], row["end"]) for row in named] == [
        (iso(START + a * STEP), iso(START + b * STEP)) for a, b in FAULTS
    ]
    assert (figures["caught"], figures["missed"], figures["median_seconds_to_detect"]) == (4, 0, STEP)


def test_an_incident_that_outlasts_the_trace_ends_with_it(cli, mined, tmp_path):
    counters, _ = write_counters(tmp_path, windows=310)
    cli("replay", counters, "--rules", mined / "rules.yaml", "--out", tmp_path)
    assert lines(tmp_path / "incidents.jsonl")[-1]["end"] == iso(START + 310 * STEP)


def test_shuffled_alarms_get_the_same_verdicts_and_stay_in_input_order(cli, mined, tmp_path):
    def replayed(rows):
        cli("replay", write_alarms(tmp_path, rows), "--rules", mined / "rules.yaml", "--out", tmp_path)
        return lines(tmp_path / "alarms.jsonl")

    rows = alarm_rows()
    order = random.Random(0).sample(range(len(rows)), len(rows))
    in_order = replayed(rows)
    assert [row["reason"] for row in in_order if row["sid"] == 1001].count("reminder") == 3
    assert {row["sid"] for row in in_order if row["verdict"] == "suppressed"} == {1001}
    assert replayed([rows[n] for n in order]) == [in_order[n] for n in order]


def test_without_rules_replay_learns_as_it_goes_and_never_from_the_future(cli, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("mining: {every: 2d}")
    cli("replay", write_alarms(tmp_path, alarm_rows(days=4)), "--out", tmp_path, "--config", config)
    suppressed = [row["time"] for row in lines(tmp_path / "alarms.jsonl") if row["verdict"] == "suppressed"]
    assert len(suppressed) > 150
    assert min(suppressed) > iso(START + 2 * DAY)
    assert yaml.safe_load((tmp_path / "rules.yaml").read_text())["suppressions"]


def test_since_leaves_out_earlier_alarms_and_faults(cli, mined, tmp_path):
    since = iso(START + 1000 * STEP)
    options = "--rules", mined / "rules.yaml", "--labels", mined / "labels.csv", "--since", since, "--json"
    figures = cli("replay", mined / "counters.csv", mined / "alarms.csv", "--out", tmp_path, *options)
    assert (figures["faults"], figures["caught"]) == (2, 2)
    assert figures["alarms"] == sum(row[0] >= START + 1000 * STEP for row in alarm_rows())
    assert min(row["time"] for row in lines(tmp_path / "alarms.jsonl")) >= since


def test_a_candidate_is_compared_with_the_running_rules(cli, mined, tmp_path):
    running = tmp_path / "running.yaml"
    running.write_text("anomaly_rules: [{id: busy, label: backlog, when: [queue > 1000]}]")
    options = "--rules", mined / "rules.yaml", "--compare", running, "--labels", mined / "labels.csv"
    figures = cli("replay", mined / "counters.csv", *options, "--out", tmp_path, "--json")
    assert (figures["running"]["caught"], figures["candidate"]["caught"]) == (0, 4)


def test_the_command_in_the_report_approves_the_proposal(cli, mined, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_bytes((mined / "rules.yaml").read_bytes())
    [proposal] = cli("rules", "list", "--rules", rules, "--state", "proposed", "--json")["suppressions"]
    cli("replay", mined / "alarms.csv", "--rules", rules, "--out", tmp_path)
    [command] = re.findall(r"<pre>rulesift (.*)</pre>", (tmp_path / "report.html").read_text())
    assert proposal["id"] in cli(*shlex.split(html.unescape(command)))
    cli("replay", mined / "alarms.csv", "--rules", rules, "--out", tmp_path)
    assert {row["sid"] for row in lines(tmp_path / "alarms.jsonl") if row["verdict"] == "kept"} == {
        1001,
        1002,
        1003,
    }
    assert {row["sid"] for row in lines(tmp_path / "alarms.jsonl") if row["verdict"] != "kept"} == {
        1001,
        1002,
    }


def test_a_label_that_matches_nothing_is_reported(cli, mined, tmp_path):
    header = ["start", "end", "device", "interface", "label"]
    labels = write_table(tmp_path / "labels.csv", header, [[iso(START), iso(START + DAY), "wbe1", "", "x"]])
    assert "wbe1" in cli("mine", mined / "counters.csv", "--labels", labels, "--out", tmp_path / "rules.yaml")


def test_an_input_is_never_overwritten(cli, mined):
    with pytest.raises(UserError, match="is also an input"):
        cli("mine", mined / "alarms.csv", "--out", mined / "alarms.csv")


def test_a_mistake_is_one_line_and_a_failing_status(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("snmp:\n  intervall: 30s\n")
    done = rulesift("run", "--config", config, check=False)
    assert done.returncode == 1
    assert done.stderr == f"rulesift: {config}, line 2: snmp.intervall: unknown key; did you mean interval?\n"
