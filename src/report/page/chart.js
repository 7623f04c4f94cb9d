// @ts-check
// One thread's stacks in time order: its state on top, and callers above callees.

// How much a notch of the wheel, which is about 100, zooms.
const WHEEL_ZOOM = 1.003;
const ROWS_BELOW_TRUNK = 4;

/**
 * @typedef {Run & {nodes: number[], joined: number}} Column `nodes` run from the root, and the first
 *     `joined` of them go on from the column before.
 * @typedef {Interval & {column: Column}} ChartBox
 */

class Chart {
  /** @param {Threads} threads */
  constructor(threads) {
    this.threads = threads;
    this.moments = threads.moments;
    /** @type {Track | undefined} */
    this.track = undefined;
    /** @type {Run[]} */
    this.runs = [];
    /** @type {Column[]} */
    this.columns = [];
    /** @type {ChartBox[][]} */
    this.rows = []; // each is made when first needed
    this.cursor = { row: 0, time: 0 };
    this.key = ""; // of what is laid out
    /** @type {Search | null} */
    this.search = null;
    /** @type {Pane} */
    this.pane = new Pane("chart", this);
    this.pane.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.threads.zoom(WHEEL_ZOOM ** event.deltaY, this.pane.timeAt(event.offsetX));
  }

  layOut() {
    const { pane, threads } = this;
    const track = threads.charted;
    const isNew = track !== this.track;
    if (isNew) this.runs = track ? this.moments.runsOf(track) : [];
    const view = threads.range ?? threads.view;
    const key = JSON.stringify([pane.measure(), view, track?.key]);
    if (key === this.key) return;
    [this.key, this.track, pane.view] = [key, track, view];
    this.columns = this.joinRuns(this.visibleRuns());
    this.rows = [];
    pane.setRowCount(1 + this.columns.reduce((most, { nodes }) => Math.max(most, nodes.length), 0));
    if (isNew) this.skipTrunk();
  }

  // The time that one stands for.
  get pixel() {
    return (this.pane.view.to - this.pane.view.from) / this.pane.width;
  }

  // Scrolls past the callers that all stacks share, if they would fill most of the chart.
  skipTrunk() {
    const { scroller } = this.pane;
    const { name } = this.threads.profile;
    const first = this.columns[0]?.nodes ?? [];
    let trunk = first.length;
    for (const { nodes } of this.columns) {
      const parting = first.findIndex((node, depth) => name[node] !== name[nodes[depth]]);
      if (parting >= 0) trunk = Math.min(trunk, parting);
    }
    const fills = (trunk + ROWS_BELOW_TRUNK) * ROW_HEIGHT > scroller.clientHeight;
    scroller.scrollTop = fills ? trunk * ROW_HEIGHT : 0;
  }

  // Of the runs that share a pixel only the longest is kept, so the work follows the screen's size.
  visibleRuns() {
    const { pixel } = this;
    const { from, to } = this.pane.view;
    /** @type {Run[]} */
    const kept = [];
    let [lastPixel, longest] = [NaN, 0];
    for (const run of this.runs) {
      if (run.from >= to) break;
      if (run.to <= from) continue;
      const length = run.to - run.from;
      const at = length < pixel ? Math.floor((run.from - from) / pixel) : NaN;
      if (at === lastPixel) {
        const last = kept[kept.length - 1];
        last.to = run.to;
        if (length > longest) [last.moment, longest] = [run.moment, length];
      } else {
        kept.push({ ...run });
        [lastPixel, longest] = [at, length];
      }
    }
    return kept;
  }

  /**
   * @param {Run[]} runs
   * @returns {Column[]}
   */
  joinRuns(runs) {
    const { parent, name, cellNode } = this.threads.profile;
    // A thread can run for a whole period between two samples, or two waits, without being seen.
    const widestGap = Math.max(this.pixel, this.moments.data.period * LATEST_NEXT_SAMPLE);
    /** @type {number[]} */
    let before = [];
    return runs.map((run, i) => {
      const nodes = [];
      for (let node = cellNode[this.moments.cellOf(run.moment)]; node; node = parent[node])
        nodes.push(node);
      nodes.reverse();
      const isNext = i && run.from - runs[i - 1].to < widestGap;
      const most = isNext ? Math.min(nodes.length, before.length) : 0;
      let joined = 0;
      while (joined < most && name[nodes[joined]] === name[before[joined]]) joined++;
      before = nodes;
      return { ...run, nodes, joined };
    });
  }

  /** @param {number} row */
  boxesOf(row) {
    if (this.rows[row]) return this.rows[row];
    /** @type {ChartBox[]} */
    const boxes = [];
    for (const column of this.columns) {
      if (row < 0 || row > column.nodes.length) continue;
      const last = boxes[boxes.length - 1];
      const isNext = last && column.from - last.to < this.pixel;
      if (row ? column.joined >= row : isNext && this.stateOf(last) === this.stateOf({ column }))
        last.to = column.to;
      else boxes.push({ from: column.from, to: column.to, column });
    }
    return (this.rows[row] = boxes);
  }

  /** @param {{column: Column}} box */
  stateOf({ column }) {
    return this.moments.data.states[this.moments.stateOf(column.moment)];
  }

  /**
   * @param {number} row
   * @param {ChartBox} box
   */
  nameOf(row, box) {
    const { strings, name } = this.threads.profile;
    return row ? strings[name[box.column.nodes[row - 1]]] : this.stateOf(box);
  }

  /**
   * @param {number} row
   * @param {ChartBox} box
   */
  colourOf(row, box) {
    if (!row) return stateColour(this.stateOf(box));
    const { profile } = this.threads;
    const node = box.column.nodes[row - 1];
    if (this.search?.names[profile.name[node]]) return matchColour();
    const [name, { kind }] = [this.nameOf(row, box), profile.siteAt(profile.site[node])];
    const state = kind === "marker" && stateOfFrame(name);
    return state ? stateFrameColour(state) : kindColour(kind, (hashOf(name) % 16) / 15);
  }

  /** @param {Interval} box */
  placeOf({ from, to }) {
    const left = Math.max(this.pane.xOf(from), 0);
    return { left, width: Math.max(Math.min(this.pane.xOf(to), this.pane.width) - left, 1) };
  }

  /** @type {PaneContent["drawRow"]} */
  drawRow(context, row, y) {
    const [characterWidth, ink] = [context.measureText("m").width, cssValue("--text")];
    for (const box of this.boxesOf(row)) {
      const { left, width } = this.placeOf(box);
      context.fillStyle = this.colourOf(row, box);
      // A state is a thin bar under its name, as text would be hard to read on some of the colours.
      const top = row ? 0 : ROW_HEIGHT - 5;
      context.fillRect(left, y + top, width > 2 ? width - 1 : width, ROW_HEIGHT - 1 - top);
      const room = Math.floor((width - 7) / characterWidth);
      if (room < 3) continue;
      context.fillStyle = ink;
      context.fillText(
        shorten(this.nameOf(row, box), room),
        left + 4,
        y + (row ? 13 : 11),
        width - 6,
      );
    }
    const box = row === this.cursor.row && this.pane.hasKeyboard && this.cursorBox();
    if (!box) return;
    const { left, width } = this.placeOf(box);
    context.strokeStyle = ink;
    context.strokeRect(left + 0.5, y + 0.5, Math.max(width - 2, 1), ROW_HEIGHT - 2);
  }

  /**
   * @param {number} row
   * @param {number} x
   */
  boxAt(row, x) {
    const time = this.pane.timeAt(x);
    const boxes = this.boxesOf(row);
    /** @param {ChartBox} box */
    const isNear = (box) => Math.abs(this.placeOf(box).left - x) <= 2;
    return boxes.find(({ from, to }) => time >= from && time < to) ?? boxes.find(isNear);
  }

  /** @type {PaneContent["describe"]} */
  describe(row, x) {
    const box = this.boxAt(row, x);
    if (!box) return undefined;
    const { profile } = this.threads;
    const lines = [
      element("div", "name", shorten(this.nameOf(row, box), LONGEST_TOOLTIP_NAME)),
      element("div", "", formatInterval(box)),
    ];
    const { from, to } = this.pane.view;
    if (this.threads.range && (box.from <= from || box.to >= to))
      lines.push(element("div", "quiet", "It may go on outside the range"));
    if (!row) return lines;
    const { file, module, kind } = profile.siteAt(profile.site[box.column.nodes[row - 1]]);
    const origin = kind !== "marker" && kind + (module && ` in ${module}`);
    return [
      ...lines,
      ...[file, origin].filter(Boolean).map((line) => element("div", "quiet", line)),
    ];
  }

  /** @type {PaneContent["click"]} */
  click(row, x, isTouch) {
    const box = this.boxAt(row, x);
    if (box && !isTouch) this.drag(box);
  }

  /** @param {Interval} range */
  drag(range) {
    this.threads.setRange(range);
  }

  // The box at the cursor, or the nearest of its row.
  cursorBox() {
    const boxes = this.boxesOf(this.cursor.row);
    return boxes.find(({ to }) => to > this.cursor.time) ?? boxes[boxes.length - 1];
  }

  /**
   * @param {number} across
   * @param {number} down
   */
  step(across, down) {
    const { cursor, pane } = this;
    cursor.row = Math.min(cursor.row, pane.rowCount - 1);
    const current = this.cursorBox();
    if (!current) return;
    const row = clamp(cursor.row + down, 0, pane.rowCount - 1);
    const boxes = this.boxesOf(row);
    const box = down
      ? boxes.find(({ from, to }) => to > current.from && from < current.to)
      : boxes[boxes.indexOf(current) + across];
    if (box) this.cursor = { row, time: Math.max(box.from, down ? current.from : 0) };
    const { left, width } = this.placeOf(box ?? current);
    pane.visit(this.cursor.row, left + (width > 1 ? width / 2 : 0));
  }

  /** @type {PaneContent["keys"]} */
  keys() {
    return {
      ...this.threads.rangeKeys(),
      ArrowLeft: () => this.step(-1, 0),
      ArrowRight: () => this.step(1, 0),
      ArrowUp: () => this.step(0, -1),
      ArrowDown: () => this.step(0, 1),
      Enter: () => this.cursorBox() && this.drag(this.cursorBox()),
    };
  }
}
