// The map of the plant, and the chart of one sensor.

import { brief, figure, svg } from "./words.js";

const SHAPES = {
  measured: "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0",
  substituted: "M0-9L9 7H-9Z",
  unavailable: "M0-10L10 0L0 10L-10 0Z",
  out: "M-7-7h14v14h-14Z",
};
const MARKS = { tank: "M-8-6h16v12h-16Z", reservoir: "M-9-6h18l-4 12h-10Z", pump: "M-4-4L5 0L-4 4Z" };
const VALVE = "M-5-3L5 3V-3L-5 3Z";
const APART = 17; // pixels between two sensors
const xy = ([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`;
const through = (points) => (points.length ? `M${points.map(xy).join("L")}` : "");

// The nearest place on a spiral that no other sensor has taken.
function free([x, y], taken) {
  for (let turn = 0; ; turn++) {
    const reach = 9 * Math.sqrt(turn);
    const place = [x + reach * Math.cos(2.4 * turn), y + reach * Math.sin(2.4 * turn)];
    if (turn > 60 || taken.every(([a, b]) => Math.hypot(a - place[0], b - place[1]) > APART)) return place;
  }
}

// A tag's name on a side that has room. With none, it shows only when the sensor needs a look.
function label(tag, [x, y], taken, width) {
  const size = 7.6 * tag.length;
  const sides = [[15, 0], [-15 - size, 0], [-4, -19], [-4, 19], [4 - size, -19], [4 - size, 19]]
    .map(([right, down]) => [x + right, y + down - 6, x + right + size, y + down + 6])
    .filter(([left, , right]) => left >= 0 && right <= width);
  const clear = sides.find((a) => taken.every((b) => a[2] < b[0] || a[0] > b[2] || a[3] < b[1] || a[1] > b[3]));
  const [left, top, right] = clear ?? sides[0] ?? [x + 15, y - 6];
  if (clear) taken.push(clear);
  const place = left < x - 5 ? { x: right - x, "text-anchor": "end" } : { x: left - x };
  return svg("text", { class: clear ? "" : "crowded", y: top - y + 10, ...place }, tag);
}

// Returns a function that shows a sensor's state.
export function drawMap(map, sketch, choose, ask) {
  const { width, height } = map.getBoundingClientRect();
  const [[x0, x1], [y0, y1]] = sketch.bounds;
  const scale = Math.min((width - 50) / (x1 - x0 || 1e-9), (height - 30) / (y1 - y0 || 1e-9));
  const [middleX, middleY] = [(x0 + x1) / 2, (y0 + y1) / 2];
  const at = ([x, y]) => [width / 2 + scale * (x - middleX), height / 2 - scale * (y - middleY)];
  const moved = (place) => `translate(${xy(place)})`;
  const asked = svg("path", { class: "asked" });
  const lines = svg("path", {
    class: sketch.kind === "flow" ? "pipes fluid" : "pipes",
    d: sketch.lines.map((line) => through(line.map(at))).join(""),
  });
  if (sketch.kind === "flow") {
    lines.addEventListener("click", ({ clientX, clientY }) => {
      const corner = map.getBoundingClientRect();
      const [left, top] = [clientX - corner.left, clientY - corner.top];
      const place = [middleX + (left - width / 2) / scale, middleY - (top - height / 2) / scale];
      asked.setAttribute("d", `M${left - 7} ${top}h14m-7-7v14`);
      ask(place.map((coordinate) => figure(coordinate, 10 / scale)).join(", "));
    });
  }
  const marks = sketch.marks.map(({ id, kind, place }) =>
    svg("path", { class: "mark", d: MARKS[kind] ?? VALVE, transform: moved(at(place)) },
      svg("title", {}, `${kind} ${id}`)));
  const [sensors, spots] = [new Map(), []];
  const places = Object.entries(sketch.places);
  for (const [, place] of places) spots.push(free(at(place), spots));
  const leaders = places.map(([, place], i) => through([at(place), spots[i]]));
  const taken = spots.map(([x, y]) => [x - 7, y - 7, x + 7, y + 7]);
  places.forEach(([tag], i) => sensors.set(tag, svg("g", {
    class: "sensor measured", transform: moved(spots[i]), tabindex: 0, role: "button", "aria-label": tag,
    onclick: () => choose(tag), onkeydown: ({ key }) => key === "Enter" && choose(tag),
  }, svg("path", {}), svg("circle", { r: 13 }), label(tag, spots[i], taken, width))));
  map.replaceChildren(lines, ...marks, svg("path", { class: "leader", d: leaders.join("") }), asked, ...sensors.values());
  return (tag, state, isChosen) => {
    const sensor = sensors.get(tag);
    sensor?.setAttribute("class", `sensor ${state}${isChosen ? " chosen" : ""}`);
    sensor?.firstChild.setAttribute("d", SHAPES[state]);
  };
}

// The axis takes in the trusted values, and as much of the bands and the lies as leaves those legible.
function rangeOf(samples) {
  const [least, most] = [Math.min(...samples.map((s) => s.value - s.std)), Math.max(...samples.map((s) => s.value + s.std))];
  const all = samples.flatMap((s) => [s.value - 2 * s.std, s.value + 2 * s.std, s.reading ?? s.value]);
  const size = most - least || 1;
  const [low, high] = [Math.max(Math.min(...all), least - 3 * size), Math.min(Math.max(...all), most + 3 * size)];
  const margin = 0.06 * (high - low || 1);
  return [low - margin, high + margin];
}

// A strip of the readings less the trusted values, where a band too thin for the chart shows.
function gaps(samples, x, [left, right, top, bottom]) {
  const refused = samples.filter((s) => s.reading !== null && s.quality !== "measured");
  const widest = 1.96 * Math.max(...samples.map((s) => s.std)) || 1;
  const reach = 1.15 * Math.max(1.3 * widest, ...refused.map((s) => Math.abs(s.reading - s.value)));
  const y = (gap) => (top + bottom) / 2 - ((bottom - top) / 2) * Math.min(Math.max(gap / reach, -1), 1);
  const edge = (sign) => samples.map((s) => [x(s), y(sign * 1.96 * s.std)]);
  const tick = (gap) => svg("text", { x: left - 8, y: y(gap) + 4, "text-anchor": "end" }, `${gap > 0 ? "+" : ""}${figure(gap, reach)}`);
  return [
    svg("text", { x: left, y: top - 2 }, "Reading less trusted value"), tick(0.8 * reach), tick(-0.8 * reach),
    svg("path", { class: "grid", d: `M${left} ${y(0)}H${right}` }),
    svg("path", { class: "band", d: `${through([...edge(1), ...edge(-1).reverse()])}Z` }),
    svg("path", { class: "refused", d: refused.map((s) => `M${xy([x(s), y(s.reading - s.value)])}h0`).join("") }),
  ];
}

export function drawChart(chart, series) {
  const samples = series.seconds
    .map((seconds, i) => ({
      seconds, time: series.time[i], reading: series.reading[i],
      value: series.value[i], std: series.std[i], quality: series.quality[i],
    }))
    .filter((sample) => sample.value !== null);
  samples.splice(0, Math.max(samples.findLastIndex((s, i) => i && s.seconds <= samples[i - 1].seconds), 0));
  if (samples.length < 2) return chart.replaceChildren();
  const { width, height } = chart.getBoundingClientRect();
  const [left, right, top, bottom, floor] = [54, width - 6, 6, height - 104, height - 26];
  const [first, last, [low, high]] = [samples[0], samples.at(-1), rangeOf(samples)];
  const x = (s) => left + ((right - left) * (s.seconds - first.seconds)) / (last.seconds - first.seconds);
  const y = (value) => bottom - (bottom - top) * Math.min(Math.max((value - low) / (high - low), 0), 1);
  const course = (deviations) => samples.map((s) => [x(s), y(s.value + deviations * s.std)]);
  const dots = (isTaken) => samples
    .filter((s) => s.reading !== null && (s.quality === "measured") === isTaken)
    .map((s) => `M${xy([x(s), y(s.reading)])}h0`).join("");
  const spells = ["substituted", "unavailable"].map((quality) => svg("path", {
    class: `spell ${quality}`,
    d: samples.map((s, i) => (i && s.quality === quality ? `M${x(samples[i - 1])} ${top}H${x(s)}V${floor}H${x(samples[i - 1])}Z` : "")).join(""),
  }));
  const decade = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = decade * [1, 2, 5, 10].find((factor) => (factor * decade * 6) >= high - low);
  const axes = [];
  for (let count = 0, tick = Math.ceil(low / step) * step; count < 8 && tick < high; count++, tick += step) {
    axes.push(svg("path", { class: "grid", d: `M${left} ${y(tick)}H${right}` }),
      svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, figure(Math.abs(tick) < step / 2 ? 0 : tick, 10.1 * step)));
  }
  const middle = samples.find((s) => x(s) >= (left + right) / 2);
  for (const [sample, anchor] of [[first, "start"], [middle, "middle"], [last, "end"]]) {
    if (anchor === "middle" && x(sample) > right - 140) continue;
    axes.push(svg("text", { x: x(sample), y: height - 8, "text-anchor": anchor }, brief(sample.time, sample === last ? first.time : last.time)));
  }
  chart.replaceChildren(
    ...spells, ...axes, ...gaps(samples, x, [left, right, bottom + 22, floor]),
    svg("path", { class: "band", d: `${through([...course(1.96), ...course(-1.96).reverse()])}Z` }),
    svg("path", { class: "value", d: through(course(0)) }),
    svg("path", { class: "reading", d: dots(true) }),
    svg("path", { class: "refused", d: dots(false) }),
  );
}
