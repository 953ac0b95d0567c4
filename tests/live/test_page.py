"""The page of the test's own watch, on the loopback interface."""

import http.client
import json
import re
from urllib.parse import urlsplit

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rfprint import RfprintError, live
from rfprint.live import Monitor
from rfprint.model import train
from tests.live.air import on_air, remembered
from tests.live.outside import browser_page

NAME = "<img src=x> & {{7*7}}/../" + "w" * 60
SSID = '"><script>alert(1)</script>'
TOKEN = "a-token-of-some-length"


def fetch(url, path="/", body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request("POST" if body else "GET", path, body, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode(), response.headers


@pytest.fixture
def served(wifi_model, attack, piped):
    running = piped(wifi_model, serve=0)
    running.send(attack)
    running.event("alarm")
    return running


def test_another_site_can_neither_read_nor_act(served):
    url = served.watch.outlets.url
    assert url.startswith("http://127.0.0.1:")
    status, page, headers = fetch(url)
    assert (status, headers["Access-Control-Allow-Origin"]) == (200, None)
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert fetch(url, Host="rebound.example")[0] == 403
    status, stale, _ = fetch(url, "/act", "action=acknowledge&name=1")
    assert (status, 'href="./">Back' in stale) == (403, True)
    key = re.search('name="key" value="(.+?)"', page)[1]
    assert fetch(url, f"/act?key={key}&action=acknowledge&name=1")[0] == 405
    assert fetch(url, "/act", f"key={key}&action=acknowledge&name=x")[0] == 409
    assert fetch(url, "/device?name=nobody")[0] == 404
    assert not any(each.acknowledged for each in served.watch.monitor.alarms.standing.values())


def test_programs_read_the_same_state_as_people(served):
    url = served.watch.outlets.url
    status = json.loads(fetch(url, "/status.json")[1])
    assert (status["state"], status["alarms"][0]["device"]) == ("alarm", "radio00")
    assert status["summary"] in fetch(url)[1]
    families = text_string_to_metric_families(fetch(url, "/metrics")[1])
    metrics = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert (metrics["rfprint_state", "alarm"], metrics["rfprint_state", "well"]) == (1, 0)
    assert metrics["rfprint_alarms", "false"] == metrics["rfprint_alarms_raised_total",] == 1
    assert metrics["rfprint_device_status", "radio00", "alarm"] == 1


def test_any_other_address_needs_a_token_and_a_token_is_asked_for(
    wifi_model, attack, piped, monkeypatch
):
    monkeypatch.delenv("RFPRINT_SERVE_TOKEN", raising=False)
    with pytest.raises(RfprintError, match="RFPRINT_SERVE_TOKEN"):
        live.watch(wifi_model, attack, serve="0.0.0.0:0")
    monkeypatch.setenv("RFPRINT_SERVE_TOKEN", TOKEN)
    url = piped(wifi_model, serve=0).watch.outlets.url
    assert [fetch(url, Authorization=f"Bearer {each}")[0] for each in ("", "é", TOKEN)] == [
        *(401, 401, 200)
    ]
    assert [fetch(url, path)[0] for path in ("/metrics", "/status.json")] == [401, 401]
    with pytest.raises(RfprintError, match="cannot listen"):
        live.watch(wifi_model, attack, serve=urlsplit(url).port)


@pytest.mark.parametrize(("width", "scripts"), [(1280, False), (360, True)])
def test_the_page_in_a_browser(wifi, piped, tmp_path, width, scripts):
    known = wifi.bursts(sessions=3, count=15, devices=range(4))
    model = train(known.replace(device=np.where(known.device == "radio00", NAME, known.device)))
    sent = [wifi.bursts(sessions=[7], count=8, devices=[index]) for index in (0, 4, 5)]
    sent[1] = sent[1].replace(ssid=SSID)
    remembered(tmp_path / "state", Monitor(model, verify=True), [on_air(sent, [0, 1, 2] * 8)])
    running = piped(model, serve=0, state=tmp_path / "state")
    url = running.watch.outlets.url

    with browser_page(width, java_script_enabled=scripts) as page:
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        assert NAME in page.inner_text("#alarms h3")
        assert SSID in page.inner_text("#emitters")
        assert page.locator("main img, main script").count() == 0
        assert page.locator("#alarms circle.mismatch").count() > 0
        page.click("#emitters summary")
        assert page.inner_text("#emitters code").startswith("rfprint enroll MODEL ")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.click("text=Acknowledge")
        page.wait_for_selector("#alarms .tag")
        assert page.locator("#emitters details[open]").count() == scripts  # which update in place
        page.click("#emitters button")
        page.wait_for_selector("#ignored button")
        page.click("#devices a")
        page.wait_for_selector("figure circle")
        assert NAME in page.inner_text("h2")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(each.startswith(url) for each in requests)
        assert not complaints
    assert running.event("acknowledged").details["device"] == NAME
    assert running.event("ignored").details["sender"] == wifi[4].address
