"""Running unattended: options from a file, the documented unit, and notifications."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rfprint import RfprintError, live
from rfprint.cli import app
from tests.live.air import events_in, eventually
from tests.live.outside import SECRET, Hook
from tests.live.test_state import rfprint

PAGE = (Path(__file__).parents[2] / "docs/service.md").read_text()


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_a_file_holds_any_option_and_the_command_line_wins(wifi, model_path, tmp_path):
    air = wifi.record_shared(wifi.turns(count=4), session=7).write(tmp_path / "air")
    (config := tmp_path / "watch.toml").write_text(
        f'model = "{model_path}"\nsource = "{air}"\nstate = "{tmp_path}/from-file"\n'
        "json = true\npool = 2\nfalse-alarms-per-day = 0.5\nkeep_days = 3\nrate = 20e6\n"
    )
    lines = rfprint("watch", "--config", config, "--state", tmp_path / "given").splitlines()
    assert max(json.loads(line)["bursts"] for line in lines if "verdict" in line) == 2
    assert [(tmp_path / name).exists() for name in ("given", "from-file")] == [True, False]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        *(("srve = 80", "srve"), ('config = "a"', "config"), ("learn = 1", "learn")),
        *(("[state]", "state"), ("pool = 1.5", "pool"), ("state = ", "line 1")),
    ],
)
def test_a_wrong_key_or_value_is_refused_by_name(tmp_path, text, named):
    (config := tmp_path / "watch.toml").write_text(text + "\n")
    result = CliRunner().invoke(app, ["watch", "model", "-", "--config", str(config)])
    assert (result.exit_code, named in result.stderr) == (2, True)


def test_the_documented_unit_and_its_options_are_valid(tmp_path, monkeypatch):
    def stop(model, source, **options):
        raise RfprintError(f"{Path(model).name} {source} {options['learn']}")

    monkeypatch.setattr(live, "watch", stop)
    (config := tmp_path / "watch.toml").write_text(
        example("toml").replace("/var/lib/rfprint", str(tmp_path))
    )
    result = CliRunner().invoke(app, ["watch", "--config", str(config)])
    assert "house.model rtl_tcp://127.0.0.1:1234 True" in result.stderr
    if shutil.which("systemd-analyze") is None:
        pytest.skip("no systemd-analyze on PATH")
    unit = tmp_path / "rfprint.service"
    unit.write_text(example("ini").replace("/opt/rfprint/.venv/bin/rfprint", sys.executable))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, "rfprint.service" in checked.stderr) == (0, False), checked.stderr


def test_an_alarm_is_kept_until_it_is_notified_and_the_url_stays_secret(
    wifi_model, attack, piped, tmp_path, monkeypatch, caplog
):
    with closing(Hook()) as hook:
        monkeypatch.setenv("RFPRINT_NOTIFY", hook.url.replace("http", "json"))
        hook.status = 503
        hook.open.set()
        caplog.set_level("DEBUG", "apprise")
        running = piped(wifi_model, notify=True, state=tmp_path / "state")
        running.send(attack)
        running.event("undelivered")
        running.end()
        hook.status = 200
        later = piped(wifi_model, notify=True, state=tmp_path / "state")
        eventually(lambda: hook.got)
        later.end()
    (told,) = [message for _, message in hook.got if "posing" in message["title"]]
    assert told["title"] == "rfprint: something is posing as radio00"
    assert told["message"].startswith(running.event("alarm").message)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("state*")).decode("latin-1")
    assert SECRET not in stored + caplog.text + str(events_in(running.reports))


def test_a_fault_is_notified(wifi_model, attack, piped, model_path, monkeypatch):
    with closing(Hook()) as hook:
        monkeypatch.setenv("RFPRINT_NOTIFY", hook.url.replace("http", "json"))
        hook.open.set()
        piped(model_path, notify=True)
        model_path.write_text("half a download")
        eventually(lambda: any("model refused" in message["title"] for _, message in hook.got))


@pytest.mark.parametrize("urls", ["", f"no-such-scheme://{SECRET}"])
def test_urls_that_cannot_be_used_are_refused_unquoted(wifi_model, attack, monkeypatch, urls):
    monkeypatch.setenv("RFPRINT_NOTIFY", urls)
    with pytest.raises(RfprintError, match="RFPRINT_NOTIFY") as refusal:
        live.watch(wifi_model, attack, notify=True)
    assert SECRET not in str(refusal.value)
