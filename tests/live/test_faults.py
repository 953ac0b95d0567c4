"""A real watch with every outlet on, while the parties around it fail, alone and in pairs."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np
import psutil
import pytest

from rfprint import Bursts, dataset, io, live
from rfprint.model import train
from rfprint.simulation import Fleet
from tests.live.air import eventually
from tests.live.outside import SECRET, Broker, Dongle, Hook

pytestmark = pytest.mark.skipif(
    not (shutil.which("mosquitto") and shutil.which("rtl_433") and sys.platform == "linux"),
    reason="needs Linux, with mosquitto and rtl_433 on PATH",
)

RATE, SECONDS, AT_ONCE = 250_000, 150, 7
RFPRINT = sys.executable, "-m", "rfprint"
ENVIRONMENT = {
    "RFPRINT_MQTT_PASSWORD": SECRET,
    "RFPRINT_RTL433_OPTIONS": "-R 0 -X n=radio00,m=OOK_PWM,s=200,l=600,r=2000,bits>=30",
    "no_proxy": "127.0.0.1",
}


class Air(NamedTuple):
    model: object
    genuine: list  # a second each, as cu8
    clone: bytes
    jammed: bytes


def simulated_air():
    fleet = Fleet("ook", devices=1, sample_rate=RATE)
    hardware = fleet[0].hardware
    fleet = fleet.with_clone(0, hardware=hardware.replace(clock_ppm=6e4, pull_hz=-hardware.pull_hz))

    def heard(radio, count, session):
        turns = [(at + 0.2 + 0.06 * each, radio) for at in range(count + 1) for each in range(3)]
        samples = fleet.record_shared(turns, session=session).samples[: count * RATE]
        return 0.5 * samples / np.abs(samples).max()

    seconds = [*heard(0, SECONDS, 7).reshape(-1, RATE), heard(1, 1, 7)]
    stored = [io.encode(each, "cu8").tobytes() for each in seconds]
    tuning = {"sample_rate": RATE, "center_frequency": fleet.waveform.center_frequency}
    known = [io.Capture.from_samples(heard(0, 4, session), **tuning) for session in range(3)]
    bursts = [
        dataset.find_bursts(each).replace(device="radio00", session=f"day{day}")
        for day, each in enumerate(known)
    ]
    noise = np.random.default_rng(0).normal(0, 0.3, 2 * RATE).view(complex)
    model = train(Bursts.concatenate(bursts))
    list(live.watch(model, known[0]))  # so that no watch below waits for the compiler
    return Air(model, stored[:-1], stored[-1], io.encode(noise, "cu8").tobytes())


class Rig:
    def __init__(self, air, folder, *, piped):
        self.air, self.folder, self.printed, self._published = air, folder, [], []
        air.model.save(folder / "model")
        if piped:
            os.mkfifo(folder / "pipe")
        self.stack = stack = ExitStack()
        self.dongle = stack.enter_context(closing(Dongle(air.genuine, piped and folder / "pipe")))
        self.broker = stack.enter_context(closing(Broker(folder)))
        self.hook = stack.enter_context(closing(Hook()))
        self.hook.open.set()
        self._messages = self.broker.start()
        options = f"""--rtl433 --json --serve 0 --state {folder}/state --webhook {self.hook.url}
            --mqtt mqtt://me@127.0.0.1:{self.broker.port}"""
        options += " --rate 250k --format cu8 --realtime" * piped
        self.watch = psutil.Popen(
            [*RFPRINT, "watch", folder / "model", self.dongle.address, *options.split()],
            env=os.environ | ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(self.watch)
        stack.callback(self.kill)
        self.url = next(filter(None, (re.search(r"http://\S+", e) for e in self.watch.stderr)))[0]
        lines = map(json.loads, self.watch.stdout)
        threading.Thread(target=self.printed.extend, args=[lines], daemon=True).start()

    def kill(self):
        if self.watch.poll() is None:
            for each in [*self.watch.children(), self.watch]:
                each.kill()

    def rtl_433(self):
        return eventually(self.watch.children)[0]

    def state(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url, timeout=30) as page:
            return re.search(r"<title>(\w+)", page.read().decode())[1].lower()

    def published(self, topic):
        while not self._messages.empty():
            self._published.append(self._messages.get())
        return [json.loads(text) for own, text in self._published if own == f"rfprint/{topic}"]

    def history(self):
        run = [*RFPRINT, "history", self.folder / "state", "--json"]
        lines = subprocess.run(run, capture_output=True, check=True).stdout.splitlines()
        return [*map(json.loads, lines)]

    def reached(self):
        return {"webhook": [e for _, e in self.hook.got], "broker": self.published("events")}

    def send_clone(self):
        clones = iter([self.air.clone])
        self.dongle.instead = lambda second: next(clones, second)
        return eventually(lambda: [e for e in alarms(self.printed) if e["kind"] != "jamming"])


def alarms(lines):
    return [each for each in lines if each.get("event") == "alarm"]


def setting(part, name, value):
    """Each fault is a generator, which breaks something and then mends it."""

    def fault(rig):
        before = getattr(getattr(rig, part), name)
        setattr(getattr(rig, part), name, value(rig) if callable(value) else value)
        yield
        setattr(getattr(rig, part), name, before)

    return fault


def full_disk(rig):
    rig.watch.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    yield
    rig.watch.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))


def rtl_433_dies(rig):
    rig.rtl_433().kill()
    yield


def rtl_433_hangs(rig):
    rig.rtl_433().suspend()
    yield


def broker_hangs(rig):
    rig.broker.process.send_signal(signal.SIGSTOP)
    yield
    rig.broker.process.send_signal(signal.SIGCONT)


def broker_denies(rig):
    for topics in ("elsewhere", "#"):
        rig.broker.allow(topics)
        rig.broker.process.send_signal(signal.SIGHUP)
        yield


def model_breaks(rig):
    (path := rig.folder / "model").write_text("half a download")
    yield
    path.unlink()
    rig.air.model.save(path)


# Each fault's party, the health event that must follow, and how it is brought about.
FAULTS = {
    "hangs up": ("source", "disconnected", setting("dongle", "hangs_up", True)),
    "pauses": ("source", "disconnected", setting("dongle", "paused", True)),
    "silent pipe": ("source", "stalled", setting("dongle", "paused", True)),
    "other rate": ("source", "wrong_rate", setting("dongle", "speed", 0.8)),
    "jammed": (
        "source",
        "raised_floor",
        setting("dongle", "instead", lambda r: lambda _: r.air.jammed),
    ),
    "full disk": ("disk", "not_saved", full_disk),
    "rtl_433 dies": ("rtl_433", "rtl_433", rtl_433_dies),
    "rtl_433 hangs": ("rtl_433", "rtl_433", rtl_433_hangs),
    "broker hangs": ("broker", "undelivered", broker_hangs),
    "broker denies": ("broker", "undelivered", broker_denies),
    "webhook refuses": ("webhook", "undelivered", setting("hook", "status", 400)),
    "webhook fails": ("webhook", "undelivered", setting("hook", "status", 503)),
    "webhook is slow": ("webhook", "undelivered", setting("hook", "delay_s", 12)),
    "model breaks": ("model", "model_refused", model_breaks),
}
PAIRS = [(a, b) for a in FAULTS for b in FAULTS if FAULTS[a][0] < FAULTS[b][0]]
SEED = int(os.environ.get("RFPRINT_FAULT_SEED", 0))
CASES = [*((name,) for name in FAULTS), *random.Random(SEED).sample(PAIRS, 7)]


def live_through(air, folder, names):
    parties = {FAULTS[name][0] for name in names}
    rig = Rig(air, folder, piped="silent pipe" in names)
    with rig.stack:
        eventually(lambda: rig.state() == "well" and rig.published("rtl_433"))
        rig.history()
        before, faults = len(rig.printed), [FAULTS[name][2](rig) for name in names]
        for fault in faults:
            next(fault)

        def reported(party):
            """An outlet's fault shows once there is something to send."""
            kinds = {kind for own, kind, _ in map(FAULTS.get, names) if own == party}
            scheme = {"broker": "mqtt", "webhook": "http"}.get(party, "")
            lines = (each for each in rig.printed[before:] if each.get("kind") in kinds)
            return any(each.get("target", "").startswith(scheme) for each in lines)

        if "source" in parties:
            eventually(lambda: reported("source"), 30)
            assert eventually(lambda: rig.state() != "well", 2)
            next(faults[[FAULTS[name][0] for name in names].index("source")], None)
            faults = [
                f for f, name in zip(faults, names, strict=True) if FAULTS[name][0] != "source"
            ]
        heard = len(rig.printed)
        eventually(lambda: any("verdict" in each for each in rig.printed[heard:]))
        first = rig.send_clone()[0]
        eventually(lambda: all(map(reported, parties)), 30)
        for outlet in {"webhook", "broker"} - parties:  # whatever else has failed
            eventually(lambda outlet=outlet: first in rig.reached()[outlet], 30)
        assert rig.state() == "alarm"
        if "disk" not in parties:
            assert first in rig.history()
        elif "broker" not in parties:
            eventually(lambda: "not_saved" in rig.published("receiver")[-1]["faults"])
        for fault in faults:
            next(fault, None)
        printed = alarms(rig.printed)
        eventually(lambda: all(a in got for a in printed for got in rig.reached().values()))
        if "disk" in parties:
            eventually(lambda: any(each.get("fault") == "not_saved" for each in rig.printed))
        rig.kill()
        assert all(each in rig.history() for each in printed)
        assert sum(each.get("event") == "health" for each in rig.printed) <= 12


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The cases mostly wait for the clock, so several run at once."""
    air, folders = simulated_air(), {names: tmp_path_factory.mktemp("rig") for names in CASES}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield {names: pool.submit(live_through, air, folders[names], names) for names in CASES}


@pytest.mark.parametrize("names", CASES, ids=" and ".join)
def test_no_alarm_is_lost_and_each_fault_is_told(outcomes, names):
    outcomes[names].result()
