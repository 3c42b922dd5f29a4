// The dashboard: ask the API twice a second, and show what it says.

import { drawChart, drawMap } from "./draw.js";
import { $, brief, figure, html, span, when } from "./words.js";

const LABELS = { measured: "Measured", substituted: "Stand-in", unavailable: "Unavailable", out: "Out of service" };
const STATES = { live: "Live", stale: "Stale", waiting: "Waiting for readings", offline: "No connection" };
const shown = new Map(); // what each list was last made from
const rows = new Map();
let [chosen, sensors, horizons, sketch, showOnMap] = [null, [], {}, null, () => {}];

async function api(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const address = new URL(`api/${path}`, location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(path === "overview" ? 4000 : 60000), ...options });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.status === 204 ? null : response.json();
}

// Lists are made anew only when they change, so that a click never lands on a vanished button.
function list(id, items, make) {
  const key = JSON.stringify(items);
  if (shown.get(id) !== key) $(id).replaceChildren(...items.map(make));
  shown.set(id, key);
}

async function act(path, body) {
  try {
    await api(path, body);
    await refresh();
  } catch (error) {
    Object.assign($("failure"), { hidden: false, textContent: `That was not done: ${error.message}` });
    setTimeout(() => ($("failure").hidden = true), 8000);
  }
}

function confirmed(question, consequence, path, body) {
  [$("question").textContent, $("consequence").textContent] = [question, consequence];
  [$("who").value, $("note").value, $("dialog").returnValue] = [localStorage.who ?? "", "", ""];
  $("dialog").onclose = () => {
    if ($("dialog").returnValue !== "yes") return;
    localStorage.who = $("who").value;
    act(path, { ...body, who: $("who").value, note: $("note").value });
  };
  $("dialog").showModal();
}

function choose(tag) {
  chosen = tag;
  refresh();
}

function showState(state, problems, notices = []) {
  Object.assign($("state"), { className: state, textContent: STATES[state] });
  document.body.classList.toggle("frozen", state !== "live");
  const lines = [...problems.map((text) => ["", text]), ...notices.map((text) => ["notice", text])];
  list("problems", lines, ([kind, text]) => html("li", { class: kind }, `${text}.`));
}

function lasts({ tag, quality }) {
  if (quality === "unavailable") return "expired";
  if (!(tag in horizons)) return "…";
  return `${horizons[tag].or_more ? "over" : "about"} ${span(horizons[tag].seconds)}`;
}

function showSensors() {
  const tags = sensors.map(({ tag }) => tag);
  list("rows", tags, (tag) => {
    const cells = ["", "", "number reading", "number", "spread", ""].map((kind) => html("td", { class: kind }));
    Object.assign(cells[0], { textContent: tag, title: tag });
    cells[1].append(html("span", { class: "badge" }));
    const onkeydown = ({ key }) => key === "Enter" && choose(tag);
    return rows.set(tag, html("tr", { tabindex: 0, onclick: () => choose(tag), onkeydown }, ...cells)).get(tag);
  });
  const rank = ({ state }) => ["unavailable", "substituted", "out", "measured"].indexOf(state);
  // In a list too long to see whole, those that need a look come first.
  const ordered = sensors.length > 10 ? sensors.toSorted((a, b) => rank(a) - rank(b)) : sensors;
  ordered.forEach((sensor, index) => {
    const { tag, state, reading, value, std, unit, quality } = sensor;
    const row = rows.get(tag);
    const [, badge, ...cells] = row.cells;
    if ($("rows").rows[index] !== row) $("rows").rows[index].before(row);
    row.className = `${state}${tag === chosen ? " chosen" : ""}`;
    badge.firstChild.textContent = quality || state === "out" ? LABELS[state] : "";
    const isSwitch = sensor.measures === "status";
    const written = (x) => (isSwitch && (x === 0 || x === 1) ? ["Off", "On"][x] : figure(x, std));
    const texts = [written(reading), written(value), quality && !isSwitch ? `± ${figure(1.96 * std, std)} ${unit}` : "",
      quality && quality !== "measured" ? lasts(sensor) : ""];
    cells.forEach((cell, i) => (cell.textContent = texts[i]));
    showOnMap(tag, state, tag === chosen);
  });
  const counts = Object.keys(LABELS).map((state) => [state, sensors.filter((s) => s.quality && s.state === state).length]);
  list("summary", counts.filter(([, count]) => count), ([state, count]) =>
    html("span", { class: `badge ${state}` }, `${count} ${LABELS[state].toLowerCase()}`));
}

function outlook(sensor) {
  const { tag, quality, standing_in: standing, std, tolerance, unit } = sensor;
  if (!quality) return "No reading has arrived yet.";
  const left = horizons[tag];
  const future = left ? `for ${lasts(sensor)}` : "";
  if (quality === "measured") {
    const loss = left?.seconds === 0 ? "no stand-in could be trusted" : `a stand-in could be trusted ${future}`;
    return `Its readings pass unchanged.${future && ` If it were lost now, ${loss}.`}`;
  }
  const doubt = `Its standard deviation is ${figure(std, std)}, of ${figure(tolerance, tolerance)} ${unit} allowed`.replace("  ", " ");
  if (quality === "unavailable") return `Not measured for ${span(standing)}, and the stand-in must not be acted on. ${doubt}.`;
  return `A stand-in has been used for ${span(standing)}.${future && ` It can still be trusted ${future}.`} ${doubt}.`;
}

function showChosen(sensor, tamperings) {
  const { tag, measures, unit, in_service: inService, modbus_address: address } = sensor;
  $("tag").textContent = tag;
  $("about").textContent = [measures, unit, address && `Modbus ${address}`].filter(Boolean).join(" · ");
  Object.assign($("outlook"), { className: sensor.state, textContent: outlook(sensor) });
  const label = inService ? "Take out of service" : "Put back in service";
  if ($("service").textContent !== label) $("service").textContent = label;
  $("service").onclick = () => confirmed(
    inService ? `Take ${tag} out of service?` : `Put ${tag} back in service?`,
    inService ? "Its readings will be ignored, and the controller will get a stand-in." : "The guard will check its readings again, and pass them on if they are sound.",
    "service", { tag, in_service: !inService });
  if (tamperings.length && $("tamper").hidden) {
    $("tamper").hidden = false;
    $("tamper").append(...tamperings.map((tampering) =>
      html("button", { onclick: () => act("tamper", { tag: chosen, tampering }) }, tampering)));
  }
}

function eventItem({ number, start, end, tags, kind, verdict, evidence, acknowledged_by: by }) {
  const acknowledge = () => confirmed(`Acknowledge event ${number}?`, evidence, `events/${number}/acknowledge`, {});
  return html("li", { class: `${verdict}${end === null ? "" : " ended"}` },
    html("div", {},
      html("b", {}, kind.replaceAll("_", " ")), html("strong", { title: tags }, tags),
      html("span", { class: "badge" }, verdict)),
    by === null ? html("button", { onclick: acknowledge }, "Acknowledge") : html("small", {}, `✓ ${by}`),
    html("p", {},
      html("small", {}, end === null ? `Since ${when(start)}: ` : `${when(start)} to ${brief(end, start)}: `), evidence));
}

async function refresh() {
  try {
    const [overview, events, journal] = await Promise.all([api("overview"), api("events?limit=50"), api("journal?limit=50")]);
    const { health, name } = overview;
    sensors = overview.sensors.map((sensor, i) => {
      const row = overview.rows[i] ?? {};
      return { ...sensor, ...row, state: sensor.in_service ? row.quality ?? "measured" : "out" };
    });
    const sensor = sensors.find(({ tag }) => tag === chosen) ?? sensors.find((s) => s.state !== "measured") ?? sensors[0];
    const unseen = events.filter((event) => event.acknowledged_by === null).length;
    chosen = sensor.tag;
    $("name").textContent = name;
    $("clock").textContent = health.time === null ? "" : when(health.time);
    $("unseen").textContent = unseen ? `${unseen} to acknowledge` : "";
    document.title = `${unseen ? `(${unseen}) ` : ""}flowmend · ${name}`;
    showState(health.state, health.problems, health.shadow ? ["Shadow mode: nothing is sent to the controller"] : []);
    showSensors();
    showChosen(sensor, overview.tamperings);
    list("events", events, eventItem);
    list("journal", journal, ({ at, who, action, subject, note }) =>
      html("li", {}, `${when(at)} · ${who}: ${action} ${subject}${note && ` (${note})`}`));
    const series = await api(`series?tag=${encodeURIComponent(chosen)}`);
    if (chosen === sensor.tag) drawChart($("chart"), series);
  } catch {
    showState("offline", ["The guard does not answer. What is shown is old"]);
  }
}

async function ask(place) {
  [$("place").value, $("answer").textContent] = [place, "…"];
  try {
    const { values, time } = await api(`value?at=${encodeURIComponent(place)}`);
    const parts = Object.entries(values).map(([name, { value, std, unit }]) =>
      `${name} = ${figure(value, std)} ± ${figure(1.96 * std, std)} ${unit}`);
    $("answer").textContent = `${parts.join(" · ")} at ${brief(time, time)}`;
  } catch (error) {
    $("answer").textContent = error.message;
  }
}

function showMap() {
  if (sketch) showOnMap = drawMap($("map"), sketch, choose, ask);
}

async function lookAhead() {
  if (!sketch) {
    sketch = await api("sketch");
    const isFlow = sketch.kind === "flow";
    $("hint").textContent = `Click a sensor${isFlow ? ", or any place in the flow" : ""}`;
    $("place").placeholder = isFlow ? "x, y" : "node or link";
    $("map").classList.add(sketch.kind);
    showMap();
  }
  if (chosen !== null) horizons = await api(`horizons?also_lost=${encodeURIComponent(chosen)}`);
}

async function every(milliseconds, work) {
  await work().catch(() => (horizons = {}));
  setTimeout(() => every(milliseconds, work), milliseconds);
}

$("query").addEventListener("submit", (event) => {
  event.preventDefault();
  ask($("place").value);
});
new ResizeObserver(showMap).observe($("plant"));
every(500, refresh);
every(1000, lookAhead);
