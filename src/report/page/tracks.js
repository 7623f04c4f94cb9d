// @ts-check
// A row for each thread or task, coloured by its state.

const WIDEST_GUTTER = 250;
// A state that fills less of a column still gets this much of its height, so a short wait shows.
const LEAST_SHARE = 0.15;
// Below this, a share is what rounding has left.
const NO_SHARE = 1e-9;
const MAX_CACHED_ROWS = 256;
const ROWS_IN_A_PAGE = 8;

class TrackList {
  /** @param {Threads} threads */
  constructor(threads) {
    this.threads = threads;
    this.moments = threads.moments;
    /** @type {Track[]} */
    this.rows = [];
    this.cursor = 0;
    /** @type {string | undefined} */
    this.text = undefined; // that the rows were found by
    /** @type {Map<Track, ReturnType<Moments["coverage"]>>} */
    this.coverages = new Map();
    this.coveragesKey = "";
    const [first] = this.moments.tracks;
    this.hasHosts = this.moments.tracks.some(({ host }) => host !== first.host);
    this.hasProcesses = this.moments.tracks.some(({ process }) => process !== first.process);
    /** @type {Pane} */
    this.pane = new Pane("tracks", this);
  }

  /** @param {string} text */
  filter(text) {
    if (text === this.text) return;
    this.text = text;
    const words = text.toLowerCase().split(/\s+/);
    this.rows = this.moments.tracks.filter(({ name, process, host, pid, tid }) => {
      const known = `${name} ${process} ${pid} ${tid} ${this.hasHosts ? host : ""}`.toLowerCase();
      return words.every((word) => known.includes(word));
    });
    this.pane.setRowCount(this.rows.length);
    const { chosen } = this.threads;
    this.cursor = chosen ? Math.max(this.rows.indexOf(chosen), 0) : 0;
    this.pane.scroller.scrollTop = (this.cursor - 2) * ROW_HEIGHT;
  }

  layOut() {
    const { pane, threads } = this;
    pane.gutter = Math.round(Math.min(WIDEST_GUTTER, pane.measure() * 0.38));
    pane.view = threads.view;
    pane.marked = threads.range;
    const key = JSON.stringify([pane.width, pane.view]);
    if (key !== this.coveragesKey) this.coverages.clear();
    this.coveragesKey = key;
  }

  /** @param {Track} track */
  coverageOf(track) {
    const { view, width, gutter } = this.pane;
    if (this.coverages.size > MAX_CACHED_ROWS) this.coverages.clear();
    const found = this.coverages.get(track) ?? this.moments.coverage(track, view, width - gutter);
    this.coverages.set(track, found);
    return found;
  }

  /** @type {PaneContent["drawRow"]} */
  drawRow(context, row, y) {
    const { pane } = this;
    const track = this.rows[row];
    if (track === this.threads.chosen) {
      context.fillStyle = cssValue("--tint");
      context.fillRect(0, y, pane.width, ROW_HEIGHT);
    }
    this.drawName(context, track, y);
    this.drawStates(context, track, y + 2, ROW_HEIGHT - 4);
    if (row && track.pid !== this.rows[row - 1].pid) {
      context.fillStyle = cssValue("--line");
      context.fillRect(0, y, pane.width, 1);
    }
    if (row === this.cursor && pane.hasKeyboard) {
      context.strokeStyle = cssValue("--text");
      context.strokeRect(0.5, y + 0.5, pane.width - 1, ROW_HEIGHT - 1);
    }
  }

  /**
   * A long name is cut, but not the tid that tells it from its namesakes.
   * @param {CanvasRenderingContext2D} context
   * @param {Track} track
   * @param {number} y
   */
  drawName(context, { name, process, tid, isTask }, y) {
    const characterWidth = context.measureText("m").width;
    const id = isTask ? "task" : String(tid || "");
    const idStart = this.pane.gutter - 6 - id.length * characterWidth;
    const room = Math.max(Math.floor((idStart - 8) / characterWidth), 2);
    const longName = this.hasProcesses && process !== name ? `${process}: ${name}` : name;
    // Tasks often differ only in a number at their end.
    const tail = isTask ? Math.floor(room / 2) : 0;
    const cut = `${name.slice(0, room - tail - 1)}…${name.slice(name.length - tail)}`;
    context.fillStyle = cssValue("--quiet");
    context.fillText(id, idStart, y + 13);
    context.fillStyle = cssValue("--text");
    const text = [longName, name].find(({ length }) => length <= room) ?? cut;
    context.fillText(text, 4, y + 13, Math.max(idStart - 8, 1));
  }

  /**
   * Each column is shared out between the states, from the bottom up.
   * @param {CanvasRenderingContext2D} context
   * @param {Track} track
   * @param {number} y
   * @param {number} height
   */
  drawStates(context, track, y, height) {
    const { gutter, width } = this.pane;
    const coverage = this.coverageOf(track);
    /** @param {number} share */
    const drawn = (share) => (share > NO_SHARE ? clamp(share, LEAST_SHARE, 1) : 0);
    const totals = new Float64Array(width - gutter);
    for (const shares of coverage) {
      for (let x = 0; shares && x < totals.length; x++) totals[x] += drawn(shares[x]);
    }
    const filled = new Float64Array(totals.length);
    coverage.forEach((shares, state) => {
      if (!shares) return;
      context.fillStyle = stateColour(this.moments.data.states[state]);
      // As one path, columns show no seams on a screen that is scaled.
      context.beginPath();
      for (let x = 0; x < totals.length; x++) {
        const part = (drawn(shares[x]) / Math.max(totals[x], 1)) * height;
        filled[x] += part;
        if (part) context.rect(gutter + x, y + height - filled[x], 1, part);
      }
      context.fill();
    });
  }

  /** @type {PaneContent["describe"]} */
  describe(row) {
    const track = this.rows[row];
    if (!track) return undefined;
    const { range, view } = this.threads;
    const { states } = this.moments.sum(range ?? view, track, 0);
    const amounts = this.threads.wordStates(states).map(([, text]) => text);
    const host = track.host && ` on ${track.host}`;
    return [
      element("div", "name", shorten(trackTitle(track), LONGEST_TOOLTIP_NAME)),
      element("div", "", (amounts.join(", ") || "Nothing") + (range ? " in the range" : "")),
      element("div", "quiet", `${track.process} (pid ${track.pid})${host}`),
    ];
  }

  /** @param {number} row */
  click(row) {
    if (!this.rows[row]) return;
    this.cursor = row;
    this.threads.choose(this.rows[row] === this.threads.chosen ? undefined : this.rows[row]);
  }

  /** @param {Interval} range */
  drag(range) {
    this.threads.setRange(range);
  }

  /** @type {PaneContent["keys"]} */
  keys() {
    /** @param {number} rows */
    const move = (rows) => () => {
      this.cursor = clamp(this.cursor + rows, 0, Math.max(this.rows.length - 1, 0));
      this.pane.visit(this.cursor, this.pane.gutter);
    };
    return {
      ...this.threads.rangeKeys(),
      ArrowUp: move(-1),
      ArrowDown: move(1),
      PageUp: move(-ROWS_IN_A_PAGE),
      PageDown: move(ROWS_IN_A_PAGE),
      Home: move(-Infinity),
      End: move(Infinity),
      Enter: () => this.click(this.cursor),
    };
  }
}
