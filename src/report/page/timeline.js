// Stacked bars of time by service, on which ranges are chosen. Times are in milliseconds.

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
const PLOT = { left: 62, top: 6, bottom: 18 };

const serviceColour = (index) => SERVICE_COLOURS[index] ?? OTHER_SERVICES_COLOUR;
const serviceName = (name) => (name === null ? "all others" : printable(name) || "(none)");
const sumOf = (values) => values.reduce((sum, value) => sum + value, 0);

class Timeline {
  // `onChoose` gets a range, and whether it is the one to compare with.
  constructor(onChoose) {
    const canvas = (this.canvas = byId("timeline"));
    canvas.addEventListener("pointerdown", (event) => {
      if (!this.data || event.button) return;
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

  show(data, range, base, service) {
    Object.assign(this, { data, range, base, service });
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

  // The whole bars that the drag touches, since a stored profile cannot be split.
  dragged() {
    if (!this.drag) return null;
    const [from, to] = [this.drag.from, this.drag.to].sort((a, b) => a - b);
    const bars = this.data.bars.filter((bar) => bar.end > from && bar.start <= to);
    return bars.length ? [bars[0].start, bars.at(-1).end] : null;
  }

  hover(event) {
    const time = this.data && this.timeAt(event);
    const bar = this.data?.bars.find(({ start, end }) => time >= start && time < end);
    if (!bar) return hideTooltip();
    const lines = this.data.services.flatMap((name, i) => {
      const text = `${bar.rates[i].toFixed(2)} ${serviceName(name)}`;
      return bar.rates[i] ? [element("div", "", swatch(serviceColour(i)), text)] : [];
    });
    showTooltip(
      [element("div", "name", formatSpan(bar.start, bar.end)), ...lines],
      event.clientX,
      event.clientY,
    );
  }

  draw() {
    if (!this.data) return;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = prepareCanvas(this.canvas, width, height);
    const floor = height - PLOT.bottom;
    const highest = Math.max(0.01, ...this.data.bars.map((bar) => sumOf(bar.rates)));
    const power = 10 ** Math.floor(Math.log10(highest));
    const top =
      power * [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * power >= highest * 0.999);
    context.font = "11px " + cssValue("--sans");
    this.drawAxes(context, top, floor);

    for (const bar of this.data.bars) {
      const [left, right] = [bar.start, bar.end].map((time) => Math.round(this.xOf(time)));
      let y = floor;
      bar.rates.forEach((rate, i) => {
        const tall = (rate / top) * (floor - PLOT.top);
        context.globalAlpha =
          this.service === null || this.service === this.data.services[i] ? 1 : 0.2;
        context.fillStyle = serviceColour(i);
        context.fillRect(
          left,
          (y -= tall),
          right - left > 5 ? right - left - 1 : Math.max(right - left, 1),
          tall,
        );
      });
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
      context.fillText(Number((part * top).toPrecision(3)) + unit, PLOT.left - 6, y + 4);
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
