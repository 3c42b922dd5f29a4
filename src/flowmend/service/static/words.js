// Elements, and numbers and times in words. Text is only ever added as text.

export const $ = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export const html = (name, attributes, ...children) =>
  filled(document.createElement(name), attributes, children);
export const svg = (name, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

// A value with the digits that its standard deviation leaves meaningful.
export function figure(value, std) {
  if (value === null || value === undefined) return "";
  if (Math.abs(value) >= 1e9 || !(std > 1e-9)) return String(Number(value.toPrecision(5)));
  return value.toFixed(Math.min(Math.max(1 - Math.floor(Math.log10(std)), 0), 9));
}

export function span(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  const count = seconds / size;
  return `${count >= 10 ? Math.round(count) : Number(count.toPrecision(2))} ${unit}`;
}

const dated = (date) => date.toLocaleString("sv"); // which writes dates as ISO 8601 does

// A time as the plant wrote it, except that seconds since 1970 become the viewer's date.
export function when(stamp) {
  if (typeof stamp === "string") return stamp.slice(0, 19).replace("T", " ");
  const milliseconds = [1e3, 1, 1e-3, 1e-6].map((f) => stamp * f).find((t) => t > 1e12 && t < 4e12);
  return milliseconds ? dated(new Date(milliseconds)) : `t = ${Number(stamp.toPrecision(9))}`;
}

// The same without what another time near it makes plain.
export function brief(stamp, other) {
  const [text, day] = [when(stamp), when(other).slice(0, 11)];
  return text.startsWith("t") ? text.slice(4) : text.startsWith(day) ? text.slice(11) : text.slice(5, 16);
}
