// Helpers, and the state in the address. Names come from any user of the profiled host, so they
// reach the page only as text nodes or on a canvas.
"use strict";

const byId = (id) => document.getElementById(id);
const isDark = () => document.documentElement.dataset.theme === "dark";
const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

// Control characters read as in profd's other reports.
function printable(text) {
  const escape = (character) => "\\x" + character.charCodeAt(0).toString(16).padStart(2, "0");
  return text.replace(/[\x00-\x1f\x7f-\x9f]/g, escape);
}

function hashOf(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return hash >>> 0;
}

// Gives a cleared context that draws in CSS pixels.
function prepareCanvas(canvas, width, height) {
  const [columns, rows] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== columns || canvas.height !== rows) {
    canvas.width = columns;
    canvas.height = rows;
  }
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

// ---- Numbers ----

const TIME_UNITS = [
  ["d", 864e11],
  ["h", 36e11],
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
  ["ns", 1],
];
const SIZE_UNITS = [
  ["T", 2 ** 40],
  ["G", 2 ** 30],
  ["M", 2 ** 20],
  ["K", 2 ** 10],
  ["B", 1],
];
const NANOSECONDS_IN = new Map([
  ["nanoseconds", 1],
  ["microseconds", 1e3],
  ["milliseconds", 1e6],
  ["seconds", 1e9],
]);

function rough(size, units) {
  const [name, scale] = units.find(([, least]) => size >= least * 0.9995) ?? units.at(-1);
  const scaled = size / scale;
  return scaled.toFixed(scaled >= 100 || scale === 1 ? 0 : scaled >= 10 ? 1 : 2) + name;
}

const signOf = (value, always) => (value < 0 ? "−" : value > 0 && always ? "+" : "");

function formatValue(value, unit, withSign) {
  const size = Math.abs(value);
  let text = Math.round(size).toLocaleString("en");
  if (size && unit === "bytes") text = rough(size, SIZE_UNITS);
  if (size && NANOSECONDS_IN.has(unit)) text = rough(size * NANOSECONDS_IN.get(unit), TIME_UNITS);
  return signOf(value, withSign) + text;
}

function formatShare(part, whole, withSign) {
  return signOf(part, withSign) + (whole ? Math.abs((100 * part) / whole) : 0).toFixed(1) + "%";
}

// "2026-12-24 03:10:00" in local time, from milliseconds.
function formatTime(time) {
  const shifted = new Date(time - new Date(time).getTimezoneOffset() * 60000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

function formatSpan(start, end) {
  const [from, to] = [formatTime(start), formatTime(end)];
  return `${from} to ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to}`;
}

// ---- The tooltip ----

function showTooltip(lines, x, y) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...lines);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = Math.max(0, Math.min(x + 14, innerWidth - width - 8)) + "px";
  tooltip.style.top = Math.max(0, y + height + 24 > innerHeight ? y - height - 12 : y + 18) + "px";
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

// ---- State ----

// All that the reader has chosen, as strings in the address's fragment.
class State {
  constructor(onChange) {
    this.onChange = onChange;
    this.values = new URLSearchParams(location.hash.slice(1));
    addEventListener("hashchange", () => {
      this.values = new URLSearchParams(location.hash.slice(1));
      onChange();
    });
  }

  get(key, fallback = "") {
    return this.values.get(key) ?? fallback;
  }

  // A moment in milliseconds, or 0.
  time(key) {
    return clamp(Math.round(Number(this.get(key))) || 0, 0, 9e12);
  }

  // A null removes a key. The Back button undoes the change unless it is `minor`.
  set(changes, minor = false) {
    for (const [key, value] of Object.entries(changes)) {
      if (value === null) this.values.delete(key);
      else this.values.set(key, value);
    }
    try {
      history[minor ? "replaceState" : "pushState"](null, "", "#" + this.values);
    } catch {
      // A sandboxed frame has no history; the view changes all the same.
    }
    this.onChange();
  }
}
