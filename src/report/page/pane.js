// @ts-check
// Rows under a ruler of time, on a canvas that covers only what is scrolled into view.

const RULER_HEIGHT = 18;
const LEAST_TICK_DISTANCE = 70;
// A press that moves less than this is a click.
const LEAST_DRAG = 4;
// Light and dark. Lightness tells them apart as well as hue does.
/** @type {Record<string, string[]>} */
const TRACK_COLOURS = {
  running: ["hsl(145 55% 42%)", "hsl(145 50% 42%)"],
  runnable: ["hsl(42 95% 58%)", "hsl(42 85% 58%)"],
  throttled: ["hsl(355 70% 40%)", "hsl(355 75% 58%)"],
  sleeping: ["hsl(215 45% 83%)", "hsl(215 28% 30%)"],
  call: ["hsl(265 60% 66%)", "hsl(265 50% 60%)"],
  event: ["hsl(190 70% 42%)", "hsl(190 60% 48%)"],
  other: ["hsl(220 8% 62%)", "hsl(220 8% 50%)"],
};

/** @param {string} state */
const stateColour = (state) => TRACK_COLOURS[state][Number(isDark())];

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} Type
 * @returns {T}
 */
function typedById(id, Type) {
  const found = byId(id);
  if (!(found instanceof Type)) throw new TypeError(`#${id} is no ${Type.name}`);
  return found;
}

/**
 * A time in seconds, with the digits that tell apart two that are `precision` from each other.
 * @param {number} time
 * @param {number} precision
 */
function formatSeconds(time, precision) {
  return (time / 1e9).toFixed(clamp(9 - Math.floor(Math.log10(precision)), 0, 9));
}

/** @param {Interval} interval */
function formatInterval({ from, to }) {
  const [start, end] = [from, to].map((time) => formatSeconds(time, (to - from) / 100));
  return `${start}s to ${end}s (${formatValue(to - from, "nanoseconds", false)})`;
}

/**
 * @typedef {object} PaneContent
 * @property {(context: CanvasRenderingContext2D, row: number, y: number) => void} drawRow
 * @property {() => void} layOut is called when the width has changed
 * @property {(row: number, x: number, isTouch: boolean) => void} click
 * @property {(row: number, x: number) => HTMLElement[] | undefined} describe
 * @property {(range: Interval) => void} drag
 * @property {() => Record<string, (() => void) | undefined>} keys
 */

class Pane {
  /**
   * @param {string} id of the scroller
   * @param {PaneContent} content
   */
  constructor(id, content) {
    this.content = content;
    this.scroller = typedById(id, HTMLElement);
    this.canvas = document.createElement("canvas");
    this.extent = element("div", "", this.canvas);
    this.scroller.append(this.extent);
    this.view = { from: 0, to: 1 };
    /** @type {Interval | undefined} */
    this.marked = undefined;
    /** @type {{x: number, range?: Interval} | undefined} */
    this.press = undefined;
    this.gutter = 0; // left of the times
    this.width = 0;
    this.rowCount = 0;
    this.listen();
  }

  listen() {
    const { canvas, scroller, content } = this;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.press = { x: event.offsetX };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => this.release(event));
    canvas.addEventListener("pointercancel", () => {
      this.press = undefined;
      this.draw();
    });
    canvas.addEventListener("pointerleave", (event) => {
      if (event.pointerType !== "touch") hideTooltip();
    });
    scroller.addEventListener("scroll", () => this.draw());
    scroller.addEventListener("focus", () => this.draw());
    scroller.addEventListener("blur", () => this.draw());
    // What a tap or a key has shown stays until the next.
    addEventListener("pointerdown", hideTooltip);
    scroller.addEventListener("keydown", (event) => {
      hideTooltip();
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const isShiftedArrow = event.shiftKey && event.key.startsWith("Arrow");
      const action = content.keys()[(isShiftedArrow ? "Shift" : "") + event.key];
      if (!action) return;
      event.preventDefault();
      event.stopPropagation();
      action();
    });
    new ResizeObserver(() => {
      if (scroller.clientWidth && scroller.clientWidth !== this.width) content.layOut();
      this.draw();
    }).observe(scroller);
  }

  /** @param {PointerEvent} event */
  move(event) {
    const { press } = this;
    const x = event.offsetX;
    if (press && (press.range || Math.abs(x - press.x) >= LEAST_DRAG)) {
      const [from, to] = [press.x, x].map((end) => this.timeAt(end)).sort((a, b) => a - b);
      press.range = { from, to };
      this.draw();
      if (from < to) this.tell([element("div", "", formatInterval(press.range))], event);
    } else if (!press) {
      this.tell(this.content.describe(this.rowAt(event), x), event);
    }
  }

  /** @param {PointerEvent} event */
  release(event) {
    const { press, content } = this;
    if (!press) return;
    this.press = undefined;
    hideTooltip();
    if (press.range) {
      if (press.range.from < press.range.to) content.drag(press.range);
      return;
    }
    const isTouch = event.pointerType === "touch";
    if (isTouch) this.tell(content.describe(this.rowAt(event), event.offsetX), event);
    content.click(this.rowAt(event), event.offsetX, isTouch);
  }

  /**
   * @param {HTMLElement[] | undefined} lines
   * @param {{clientX: number, clientY: number}} place
   */
  tell(lines, { clientX, clientY }) {
    if (lines) showTooltip(lines, clientX, clientY);
    else hideTooltip();
  }

  /**
   * Scrolls to a place and describes it, for the keyboard.
   * @param {number} row
   * @param {number} x
   */
  visit(row, x) {
    const { scroller } = this;
    const least = RULER_HEIGHT + (row + 1) * ROW_HEIGHT - scroller.clientHeight;
    scroller.scrollTop = clamp(scroller.scrollTop, least, row * ROW_HEIGHT);
    this.draw();
    const { left, top } = this.canvas.getBoundingClientRect();
    this.tell(this.content.describe(row, x), {
      clientX: left + x,
      clientY: top + this.yOf(row) + 6,
    });
  }

  get hasKeyboard() {
    return this.scroller.matches(":focus-visible");
  }

  /** @param {PointerEvent} event */
  rowAt({ offsetY }) {
    if (offsetY < RULER_HEIGHT) return -1;
    return Math.floor((offsetY - RULER_HEIGHT + this.scroller.scrollTop) / ROW_HEIGHT);
  }

  /** @param {number} row */
  yOf(row) {
    return RULER_HEIGHT + row * ROW_HEIGHT - Math.round(this.scroller.scrollTop);
  }

  /** @param {number} time */
  xOf(time) {
    const { from, to } = this.view;
    return this.gutter + ((time - from) / (to - from)) * (this.width - this.gutter);
  }

  /** @param {number} x */
  timeAt(x) {
    const { from, to } = this.view;
    return from + clamp((x - this.gutter) / (this.width - this.gutter), 0, 1) * (to - from);
  }

  /** @param {number} count */
  setRowCount(count) {
    this.rowCount = count;
    this.extent.style.height = `${RULER_HEIGHT + count * ROW_HEIGHT}px`;
  }

  measure() {
    return (this.width = this.scroller.clientWidth);
  }

  draw() {
    const { width, scroller } = this;
    const height = Math.min(scroller.clientHeight, this.extent.clientHeight);
    if (!width || !height) return;
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    /** @type {CanvasRenderingContext2D} */
    const context = prepareCanvas(this.canvas, width, height);
    context.font = "11px " + cssValue("--mono");
    const first = Math.floor(scroller.scrollTop / ROW_HEIGHT);
    for (let row = first; row < this.rowCount && this.yOf(row) < height; row++)
      this.content.drawRow(context, row, this.yOf(row));
    context.clearRect(0, 0, width, RULER_HEIGHT);
    this.drawMark(context, height);
    this.drawRuler(context);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} height
   */
  drawMark(context, height) {
    const range = this.press?.range ?? this.marked;
    if (!range) return;
    const [left, right] = [range.from, range.to].map((time) =>
      clamp(this.xOf(time), this.gutter, this.width),
    );
    context.globalAlpha = 0.62;
    context.fillStyle = cssValue("--panel");
    context.fillRect(this.gutter, 0, left - this.gutter, height);
    context.fillRect(right, 0, this.width - right, height);
    context.globalAlpha = 1;
    context.fillStyle = cssValue("--tint");
    context.fillRect(left, 0, right - left, RULER_HEIGHT);
    context.fillStyle = cssValue("--accent");
    for (const x of [left, right - 1]) context.fillRect(Math.round(x), 0, 1, height);
  }

  /** @param {CanvasRenderingContext2D} context */
  drawRuler(context) {
    const { from, to } = this.view;
    const perPixel = (to - from) / Math.max(this.width - this.gutter, 1);
    const longest = context.measureText(`${formatSeconds(to, perPixel * 10)}s`).width;
    const least = Math.max(perPixel * Math.max(LEAST_TICK_DISTANCE, longest + 12), 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    context.fillStyle = cssValue("--quiet");
    const first = Math.ceil(from / step);
    for (let tick = 0; tick <= (to - from) / step; tick++) {
      const time = (first + tick) * step;
      const [x, text] = [Math.round(this.xOf(time)), `${formatSeconds(time, step)}s`];
      context.fillRect(x, RULER_HEIGHT - 6, 1, 5);
      if (x + 3 + context.measureText(text).width <= this.width) context.fillText(text, x + 3, 12);
    }
  }
}
