"""The API, and the dashboard in Chromium."""

import csv
import io

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

import flowmend
from flowmend.service import simulated

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=30_000)


@pytest.fixture
def served(plant, broker):
    plant.stop = plant.serve(broker.table + "[service]\nstale_after = 600")
    assert plant.web.get("/api/value", params={"at": "0.3,0.1"}).status_code == 409
    table = plant.troubled()
    table.loc[100:, plant.odd] = np.nan
    broker.send(plant.messages(table))
    return broker.rows(960)


@pytest.fixture
def page(plant):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=plant.program("chromium"), args=QUIET)
        page = browser.new_page()
        page.errors, page.asked = [], []
        page.on("pageerror", lambda error: page.errors.append(error))
        page.on("request", lambda request: page.asked.append(request.url))
        yield page
        assert not page.errors


def test_the_value_at_a_place_is_that_of_the_true_flow(plant, served):
    for x, y in ((0.3, 0.1), (0.15, 0.22)):
        found = plant.web.get("/api/value", params={"at": f"{x}, {1000 * y} mm"}).json()
        for name, true in simulated.velocity(x, y, found["time"]).items():
            estimate = found["values"][name]
            assert abs(estimate["value"] - 1000 * true) < 4 * estimate["std"] < 1.5
            assert estimate["unit"] == "mm/s"
    for place in ("5, 5", "1", "a,b", "nan,0", "0.1,0.1,0.1"):
        assert plant.web.get("/api/value", params={"at": place}).status_code == 422


def test_the_api_the_export_and_the_metrics_agree_with_mqtt(plant, served):
    assert plant.web.get("/api/trusted").json() == {"state": "live", "rows": served[-8:]}
    assert plant.web.get("/api/trusted", params={"tag": plant.odd}).json()["rows"] == served[-1:]
    assert plant.web.get("/api/trusted", params={"tag": "Z"}).status_code == 404
    export = list(csv.DictReader(io.StringIO(plant.web.get("/api/trusted.csv").text)))
    assert [float(row["value"]) for row in export] == [row["value"] for row in served]
    assert export[-1]["tag"] == f"'{plant.odd}"
    metrics = {
        m.name: m.samples for m in text_string_to_metric_families(plant.web.get("/metrics").text)
    }
    assert {s.labels["tag"]: s.value for s in metrics["flowmend_value"]} == {
        r["tag"]: r["value"] for r in served[-8:]
    }
    assert {"/api/value", "/health"} < set(plant.web.get("/openapi.json").json()["paths"])
    assert set(plant.web.get("/api/horizons").json()) == {"U1", plant.odd}


def test_a_stand_ins_horizon_counts_down_to_its_limit(plant, broker):
    plant.serve(broker.table + "[service]\nstand_in_limit = '1 min'")
    broker.send(plant.messages(plant.troubled(40)))
    broker.rows(320)
    horizons = plant.web.get("/api/horizons", params={"also_lost": "V3"}).json()
    assert {t: h["seconds"] for t, h in horizons.items()} == pytest.approx({"U1": 58, "V3": 60})


def test_requests_from_elsewhere_are_refused(plant, served):
    body = '{"tag": "U2", "in_service": false}'
    for headers, status in (
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": f"rebound.example:{plant.port}"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ):
        headers = {"Content-Type": "application/json"} | headers
        assert plant.web.post("/api/service", content=body, headers=headers).status_code == status
    assert plant.web.post("/api/service", json={"note": "x" * 20_000}).status_code == 413
    for junk in ('{"tag": NaN}', '{"tag": "\\ud800", "in_service": true}', "{"):
        headers = {"Content-Type": "application/json"}
        assert plant.web.post("/api/service", content=junk, headers=headers).status_code == 422
    assert plant.web.get("/api/journal").json() == []


def test_a_password_guards_every_page(plant, broker):
    (plant.folder / "word").write_text("pässword\r\n", encoding="utf-8-sig")
    plant.serve(broker.table, "username = 'op'\npassword_file = 'word'")
    for path in ("/", "/health", "/metrics", "/api/trusted"):
        logins = (None, ("op", "guess"), ("op", "pässword"))
        assert [plant.web.get(path, auth=auth).status_code for auth in logins] == [401, 401, 200]


def test_an_operator_sees_and_acts(plant, served, page):
    url = f"http://127.0.0.1:{plant.port}/"
    page.goto(url)
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#map .sensor.substituted text")).to_have_text(["U1", plant.odd])
    expect(page.locator("#outlook")).to_contain_text("It can still be trusted")
    expect(page.locator("#chart .refused").last).not_to_have_attribute("d", "")
    expect(page.locator("#events li").first).to_contain_text(f"{plant.odd} sends no readings")
    assert page.locator("main img").count() == 0

    page.locator("#events li", has_text="U1 is off").get_by_role("button").click()
    page.fill("#who", "<b>Shift A</b>")
    page.click("#confirm")
    expect(page.locator("#events")).to_contain_text("✓ <b>Shift A</b>")
    page.locator("#rows tr", has_text="V3").click()
    expect(page.locator("#tag")).to_have_text("V3")
    for label in ("Take out of service", "Put back in service"):
        page.get_by_role("button", name=label).click()
        page.click("#confirm")
    expect(page.locator("#journal li")).to_have_count(3)
    page.locator("#map").click(position={"x": 200, "y": 100})
    expect(page.locator("#answer")).to_contain_text("v = ")
    assert all(asked.startswith(url) for asked in page.asked)

    other = page.context.browser.new_page()  # a page of another origin, which tries the same
    other.route("http://localhost:*/", lambda route: route.fulfill(body="<p>"))
    other.goto(f"http://localhost:{plant.port}/")
    with other.expect_request(f"{url}api/service"):
        other.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors', "
            """body: '{"tag": "U2", "in_service": false}'}).catch(() => {})""",
            f"{url}api/service",
        )
    plant.stop()
    expect(page.locator("#state")).to_have_text("No connection")
    engine = plant.engine()
    actions = [(entry["action"], entry["subject"]) for entry in engine.events.journal(9)]
    assert actions == [
        ("put back in service", "V3"),
        ("took out of service", "V3"),
        ("acknowledged", "event 1"),
    ]


def test_the_live_demo_catches_a_tampered_sensor(plant, page):
    plant.serve(work=lambda path, stop: flowmend.demo(live=True, port=plant.port, stop=stop))
    page.goto(f"http://127.0.0.1:{plant.port}/")
    plant.until(lambda: plant.health()["steps"] > 10)
    page.get_by_role("button", name="freeze").click()
    expect(page.locator("#events")).to_contain_text("U1 repeats")
    expect(page.locator("#rows tr").first).to_contain_text("Stand-in")
