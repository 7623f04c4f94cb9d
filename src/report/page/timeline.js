// Stacked bars of time or memory by service, on which ranges are chosen, and marks for OOM kills.
// Times are in milliseconds.

const SERVICE_COLOURS = [
  "#4c8be8",
  "#ee9440",
  "#4db37e",
  "#d868a4",
  "#9377dd",
  "#3fb5c4",
  "#d4b53c",
  "#e2695f",
];
const OTHER_SERVICES_COLOUR = "#9aa3b2";
const TICK_SECONDS = [
  1, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800, 2592000,
];
const CLICK_WIDTH = 4; // in pixels, by which a hand may slip
const PLOT = { left: 62, top: 6, bottom: 18 };
// The head of a kill's mark, which is what a click must hit.
const MARK = { radius: 6, height: 14 };

const serviceColour = (index) => SERVICE_COLOURS[index] ?? OTHER_SERVICES_COLOUR;
const serviceName = (name) => (name === null ? "all others" : printable(name) || "(none)");
const sumOf = (values) => values.reduce((sum, value) => sum + value, 0);
const formatSize = (bytes) => formatValue(bytes, "bytes");
const killName = ({ comm, pid }) => `${printable(comm)} (${pid})`;

// The top of the axis: a round number, for sizes in their own unit.
function roundUp(highest, isSize) {
  const unit = isSize ? (SIZE_UNITS.find(([, least]) => highest >= least)?.[1] ?? 1) : 1;
  const power = unit * 10 ** Math.floor(Math.log10(highest / unit));
  return power * [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * power >= highest * 0.999);
}

class Timeline {
  // `onChoose` gets a range, and whether it is the one to compare with. `onKill` gets a kill.
  constructor(onChoose, onKill) {
    const canvas = (this.canvas = byId("timeline"));
    canvas.addEventListener("pointerdown", (event) => {
      if (!this.data || event.button) return;
      const kill = this.killAt(event);
      if (kill) return onKill(kill);
      canvas.setPointerCapture(event.pointerId);
      this.drag = { from: this.timeAt(event), to: this.timeAt(event), isBase: event.shiftKey };
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!this.drag) return this.hover(event);
      this.drag.to = this.timeAt(event);
      hideTooltip();
      this.draw();
    });
    canvas.addEventListener("pointerup", () => {
      const [range, isBase] = [this.dragged(), this.drag?.isBase];
      this.drag = null;
      if (range) onChoose(range, isBase);
    });
    canvas.addEventListener("pointercancel", () => (this.drag = null));
    canvas.addEventListener("pointerleave", hideTooltip);
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  show(data, range, base, service, kill) {
    Object.assign(this, { data, range, base, service, kill });
    this.draw();
  }

  xOf(time) {
    const { since, until } = this.data;
    return (
      PLOT.left +
      clamp((time - since) / (until - since), 0, 1) * (this.canvas.clientWidth - PLOT.left)
    );
  }

  timeAt({ offsetX }) {
    const { since, until } = this.data;
    return (
      since +
      clamp((offsetX - PLOT.left) / (this.canvas.clientWidth - PLOT.left), 0, 1) * (until - since)
    );
  }

  // A mark at the very end stays whole.
  markX(kill) {
    return Math.min(Math.round(this.xOf(kill.time)), this.canvas.clientWidth - MARK.radius);
  }

  killAt({ offsetX, offsetY }) {
    if (!this.data || offsetY > MARK.height) return undefined;
    const distance = (kill) => Math.abs(this.markX(kill) - offsetX);
    const near = this.data.kills.filter((kill) => distance(kill) <= MARK.radius);
    return near.sort((a, b) => distance(a) - distance(b))[0];
  }

  // A click takes a whole bar, and so does a drag if the bar's samples have no times.
  dragged() {
    if (!this.drag) return null;
    const [from, to] = [this.drag.from, this.drag.to].sort((a, b) => a - b);
    const bars = this.data.bars.filter((bar) => bar.end > from && bar.start <= to);
    if (!bars.length) return null;
    const [first, last] = [bars[0], bars.at(-1)];
    const isClick = this.xOf(to) - this.xOf(from) < CLICK_WIDTH;
    return [
      first.timed && !isClick ? Math.max(first.start, Math.floor(from)) : first.start,
      last.timed && !isClick ? Math.min(last.end, Math.ceil(to)) : last.end,
    ];
  }

  hover(event) {
    const kill = this.killAt(event);
    this.canvas.style.cursor = kill ? "pointer" : "";
    const time = this.data && this.timeAt(event);
    const bar = this.data?.bars.find(({ start, end }) => time >= start && time < end);
    if (!kill && !bar) return hideTooltip();
    showTooltip(kill ? this.describeKill(kill) : this.describe(bar), event.clientX, event.clientY);
  }

  describeKill(kill) {
    return [
      element("div", "name", `OOM kill at ${formatTime(kill.time)}`),
      element("div", "", `${killName(kill)} of ${serviceName(kill.service)}`),
      element("div", "", `It held ${formatSize(kill.bytes)}. Click to see where.`),
    ];
  }

  describe(bar) {
    const { level, services } = this.data;
    const line = (value, peak, name) => {
      const text = `${level ? formatSize(value) : value.toFixed(2)} ${name}`;
      const isHigher = peak > value && formatSize(peak) !== formatSize(value);
      return isHigher ? `${text}, after a peak of ${formatSize(peak)}` : text;
    };
    const lines = services.flatMap((name, i) => {
      const [value, peak] = [bar.values[i], bar.peaks?.[i]];
      const text = line(value, peak, serviceName(name));
      return value || peak ? [element("div", "", swatch(serviceColour(i)), text)] : [];
    });
    if (level)
      lines.unshift(element("div", "", line(sumOf(bar.values), bar.peak, "held at the end")));
    return [element("div", "name", formatSpan(bar.start, bar.end)), ...lines];
  }

  // Where a bar stood at its highest: all of it, or with the peak of the chosen service alone.
  peakOf(bar) {
    const chosen = this.service === null ? -1 : this.data.services.indexOf(this.service);
    if (chosen < 0 || !bar.peaks) return bar.peak ?? 0;
    return sumOf(bar.values) - bar.values[chosen] + bar.peaks[chosen];
  }

  draw() {
    if (!this.data) return;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = prepareCanvas(this.canvas, width, height);
    const floor = height - PLOT.bottom;
    const { bars, level } = this.data;
    const heights = bars.map((bar) => Math.max(sumOf(bar.values), this.peakOf(bar)));
    const top = roundUp(Math.max(level ? 1024 : 0.01, ...heights), level);
    const tallness = (value) => (value / top) * (floor - PLOT.top);
    context.font = "11px " + cssValue("--sans");
    this.drawAxes(context, top, floor);

    for (const bar of bars) {
      const [left, right] = [bar.start, bar.end].map((time) => Math.round(this.xOf(time)));
      const wide = right - left > 5 ? right - left - 1 : Math.max(right - left, 1);
      let y = floor;
      bar.values.forEach((value, i) => {
        context.globalAlpha =
          this.service === null || this.service === this.data.services[i] ? 1 : 0.2;
        context.fillStyle = serviceColour(i);
        context.fillRect(left, (y -= tallness(value)), wide, tallness(value));
      });
      const peak = floor - tallness(this.peakOf(bar));
      if (y - peak < 1) continue;
      context.fillStyle = cssValue("--quiet");
      context.globalAlpha = 0.25;
      context.fillRect(left, peak, wide, y - peak);
      context.globalAlpha = 1;
      context.fillRect(left, peak, wide, 1);
    }
    const dragged = this.dragged();
    this.drawRange(
      context,
      (this.drag?.isBase && dragged) || this.base,
      "base",
      cssValue("--quiet"),
      floor,
    );
    this.drawRange(
      context,
      (!this.drag?.isBase && dragged) || this.range,
      "shown",
      cssValue("--accent"),
      floor,
    );
    context.globalAlpha = 1;
    for (const kill of this.data.kills) this.drawKill(context, kill, floor);
  }

  drawKill(context, kill, floor) {
    const x = this.markX(kill);
    const isOpen = String(kill.id) === this.kill;
    context.fillStyle = cssValue(isOpen ? "--text" : "--more");
    context.fillRect(x - 1, 0, 2, floor);
    context.beginPath();
    context.moveTo(x - MARK.radius, 0);
    context.lineTo(x + MARK.radius, 0);
    context.lineTo(x, MARK.height);
    context.fill();
  }

  drawAxes(context, top, floor) {
    const { since, until } = this.data;
    const width = this.canvas.clientWidth;
    const [ink, rule] = [cssValue("--quiet"), cssValue("--line")];
    context.textAlign = "right";
    for (const part of [0, 0.5, 1]) {
      const y = Math.round(floor - part * (floor - PLOT.top));
      context.fillStyle = rule;
      context.fillRect(PLOT.left, y, width, 1);
      context.fillStyle = ink;
      const unit = part < 1 ? "" : this.data.type === "cpu" ? " CPU" : " s/s";
      const rate = Number((part * top).toPrecision(3)) + unit;
      context.fillText(this.data.level ? formatSize(part * top) : rate, PLOT.left - 6, y + 4);
    }
    const step =
      1000 *
      (TICK_SECONDS.find((seconds) => (until - since) / seconds / 1000 < width / 90) ?? 31536000);
    const zone = new Date(since).getTimezoneOffset() * 60000;
    context.textAlign = "center";
    for (let time = Math.ceil((since - zone) / step) * step + zone; time < until; time += step) {
      const text = formatTime(time);
      const label = text.endsWith("00:00:00")
        ? text.slice(5, 10)
        : text.slice(11, step < 60000 ? 19 : 16);
      context.fillRect(Math.round(this.xOf(time)), floor, 1, 4);
      if (this.xOf(time) < width - 24) context.fillText(label, this.xOf(time), floor + 15);
    }
  }

  drawRange(context, range, label, colour, floor) {
    if (!range || range[1] < this.data.since || range[0] > this.data.until) return;
    const [left, right] = range.map((time) => Math.round(this.xOf(time)));
    context.fillStyle = context.strokeStyle = colour;
    context.globalAlpha = 0.16;
    context.globalCompositeOperation = "destination-over";
    context.fillRect(left, 0, right - left, floor);
    context.globalCompositeOperation = "source-over";
    context.globalAlpha = 1;
    context.strokeRect(left + 0.5, 0.5, Math.max(right - left - 1, 1), floor);
    if (!this.base || right - left < 44) return;
    context.fillRect(left, 0, 44, 15);
    context.fillStyle = cssValue("--panel");
    context.fillText(label, left + 22, 11);
  }
}
