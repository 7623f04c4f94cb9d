// The graph, drawn on a canvas that covers only what is scrolled into view.

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 0.4;
const LONGEST_TOOLTIP_NAME = 600;
// Hue and saturation.
const KIND_COLOURS = {
  marker: [220, 12],
  native: [27, 88],
  inlined: [48, 78],
  kernel: [212, 72],
  interpreted: [140, 46],
};

// The shade, from 0 to 1, tells neighbours apart.
function kindColour(kind, shade = 0.5) {
  const [hue, saturation] = KIND_COLOURS[kind];
  const varied = hue + (kind === "marker" ? 0 : 12 * (shade - 0.5));
  if (isDark()) return `hsl(${varied} ${saturation * 0.72}% ${30 + 7 * shade}%)`;
  return `hsl(${varied} ${saturation}% ${(kind === "marker" ? 82 : 71) + 8 * shade}%)`;
}

// From -1, all gone, to 1, all new.
function changeColour(change) {
  const strength = Math.abs(change) ** 0.7;
  const lightness = isDark() ? 26 + 16 * strength : 89 - 21 * strength;
  return `hsl(${change > 0 ? 5 : 213} ${Math.min(180 * strength, isDark() ? 62 : 85)}% ${lightness}%)`;
}

const matchColour = () => (isDark() ? "hsl(290 52% 46%)" : "hsl(292 78% 78%)");

// Go's names start with an import path, which is the part to do without.
const withoutPath = (name) => name.replace(/^[\w.\-/]*\/(?=[\w-]+\.)/, "");

function shorten(name, room) {
  if (name.length <= room) return name;
  const tail = withoutPath(name);
  return tail.length <= room ? tail : tail.slice(0, room - 1) + "…";
}

// The frames for memory or time that no sample stands for.
const REMAINDERS = new Map([
  ["[before profiling]", "Memory that the process had when profd started"],
  ["[inherited]", "Memory that the process got from its parent by fork"],
  ["[not sampled]", "What came in amounts too small for a sample"],
]);

class Flame {
  constructor(onZoom) {
    this.canvas = byId("flame");
    this.scroller = byId("scroller");
    this.rows = []; // for each depth, its boxes from left to right
    this.onZoom = onZoom;
    this.canvas.addEventListener("mousemove", (event) => this.hover(event));
    this.canvas.addEventListener("mouseleave", () => this.select(null));
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (box) onZoom(box.frame);
    });
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.zoom && this.show(this.zoom, this.search)).observe(this.scroller);
  }

  show(zoom, search) {
    const moved = zoom !== this.zoom;
    Object.assign(this, { zoom, search, width: this.scroller.clientWidth });
    this.layOut();
    byId("extent").style.height =
      Math.max(this.rows.length * ROW_HEIGHT, this.scroller.clientHeight) + "px";
    if (moved) {
      this.selected = null;
      hideTooltip();
      this.reveal(zoom.depth, Math.min(8, this.rows.length - zoom.depth));
    }
    this.draw();
  }

  layOut() {
    this.rows = [];
    if (!this.zoom.weight) return;
    for (let frame = this.zoom; frame; frame = frame.parent) {
      this.rows[frame.depth] = [{ frame, x: 0, width: this.width }];
    }
    const scale = this.width / this.zoom.weight;
    for (;;) {
      const row = [];
      for (const box of this.rows.at(-1)) {
        let x = box.x;
        for (const frame of box.frame.children) {
          const width = frame.weight * scale;
          if (width < NARROWEST_BOX) break;
          row.push({ frame, x, width });
          x += width;
        }
      }
      if (!row.length) return;
      this.rows.push(row);
    }
  }

  // Scrolls as little as brings `count` rows into view.
  reveal(depth, count) {
    const { scrollTop, clientHeight } = this.scroller;
    const least = (depth + count) * ROW_HEIGHT - clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(scrollTop, least), depth * ROW_HEIGHT);
  }

  colourOf(frame) {
    if (this.search?.names[frame.nameId]) return matchColour();
    if (frame.view.isComparison) return changeColour((frame.shown - frame.base) / frame.weight);
    const state = frame.site.kind === "marker" && stateOfFrame(frame.name);
    if (state) return stateFrameColour(state);
    return kindColour(frame.site.kind, (frame.hash % 16) / 15);
  }

  draw() {
    if (!this.zoom) return;
    const { scrollTop, clientHeight } = this.scroller;
    Object.assign(this.canvas.style, { width: this.width + "px", height: clientHeight + "px" });
    const context = prepareCanvas(this.canvas, this.width, clientHeight);
    context.font = "11px " + cssValue("--mono");
    const [characterWidth, ink] = [context.measureText("m").width, cssValue("--text")];
    const last = Math.min(this.rows.length, (scrollTop + clientHeight) / ROW_HEIGHT);
    for (let depth = Math.floor(scrollTop / ROW_HEIGHT); depth < last; depth++) {
      const y = depth * ROW_HEIGHT - scrollTop;
      for (const { frame, x, width } of this.rows[depth]) {
        const faded = depth < this.zoom.depth || (this.search && !this.search.names[frame.nameId]);
        context.globalAlpha = faded ? 0.5 : 1;
        context.fillStyle = this.colourOf(frame);
        context.fillRect(x, y, width > 2 ? width - 1 : width * 0.8, ROW_HEIGHT - 1);
        const room = Math.floor((width - 7) / characterWidth);
        if (room < 3) continue;
        context.globalAlpha = faded ? 0.7 : 1;
        context.fillStyle = ink;
        // Of "key=value", a narrow box keeps the value.
        const isLongLabel = frame.nameId < 0 && frame.name.length > room;
        const name = isLongLabel ? frame.name.replace(/^.*?=/, "") : frame.name;
        context.fillText(shorten(name, room), x + 4, y + 13, width - 6);
      }
    }
    context.globalAlpha = 1;
    const box = this.boxOf(this.selected);
    if (box) {
      context.strokeStyle = ink;
      const y = box.frame.depth * ROW_HEIGHT - scrollTop;
      context.strokeRect(box.x + 0.5, y + 0.5, Math.max(box.width - 2, 1), ROW_HEIGHT - 2);
    }
  }

  boxOf(frame) {
    return frame && this.rows[frame.depth]?.find((box) => box.frame === frame);
  }

  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
    return row?.find((box) => offsetX >= box.x && offsetX < box.x + box.width);
  }

  hover(event) {
    const frame = this.boxAt(event)?.frame;
    this.canvas.style.cursor = frame ? "pointer" : "";
    this.select(frame, event.clientX, event.clientY);
  }

  select(frame, x, y) {
    if (frame) showTooltip(this.describe(frame), x, y);
    else hideTooltip();
    if (frame === this.selected) return;
    this.selected = frame;
    this.draw();
  }

  // Moves the selection as an arrow key does.
  step(across, down) {
    let box = this.boxOf(this.selected);
    if (!box) {
      box = this.boxOf(this.zoom);
      if (!box) return;
    }
    const { frame } = box;
    const row = this.rows[frame.depth];
    if (across) box = row[row.indexOf(box) + across] ?? box;
    if (down < 0) box = this.boxOf(frame.parent) ?? box;
    if (down > 0)
      box = this.rows[frame.depth + 1]?.find((below) => below.frame.parent === frame) ?? box;
    this.reveal(box.frame.depth, 1);
    const { left, top } = this.canvas.getBoundingClientRect();
    this.select(
      box.frame,
      left + box.x,
      top + box.frame.depth * ROW_HEIGHT - this.scroller.scrollTop + 6,
    );
  }

  describe(frame) {
    const { view, site } = frame;
    const { unit } = view.profile.data;
    const compares = view.isComparison;
    const amount = (value) =>
      `${formatValue(value, unit, compares)} (${formatShare(value, view.whole, compares)})`;
    const lines = [];
    if (compares)
      lines.push(`${formatValue(frame.base, unit)} → ${formatValue(frame.shown, unit)}`);
    const self = frame.selfShown - frame.selfBase;
    lines.push(
      `Total ${amount(frame.shown - frame.base)}` + (self ? `, self ${amount(self)}` : ""),
    );
    if (!compares && frame.depth > this.zoom.depth && this.zoom.parent) {
      lines.push(`${formatShare(frame.shown, this.zoom.shown)} of the zoomed frame`);
    }
    const source = site.file && site.file + (site.line ? `:${site.line}` : "");
    const origin =
      site.kind === "marker"
        ? (explainWaitFrame(frame.name) ?? REMAINDERS.get(frame.name))
        : site.kind + (site.module && ` in ${site.module}`);
    return [
      element("div", "name", shorten(frame.name, LONGEST_TOOLTIP_NAME)),
      ...lines.map((line) => element("div", "", line)),
      ...[source, origin].filter(Boolean).map((line) => element("div", "quiet", line)),
    ];
  }
}
