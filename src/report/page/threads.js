// @ts-check
// The part of a recording's page that chooses a range of time and a thread.

const SHORTEST_RANGE = 100;
// An arrow key moves a range, or its end, by this much of what the tracks show.
const KEY_STEP = 1 / 20;

/**
 * @typedef {{start: number, end: number, duration: number}} Side
 *
 * @typedef {object} CallTree a Profile, whose own fields tsc cannot work out
 * @property {{unit: string, sampleCells: number[], waits?: WaitsData}} data
 * @property {{isAside: Uint8Array}} waits
 * @property {string[]} strings
 * @property {Int32Array} parent
 * @property {Int32Array} name
 * @property {Int32Array} site
 * @property {Int32Array} cellNode
 * @property {Float64Array} cellShown
 * @property {(site: number) => {file: string, module: string, kind: string}} siteAt
 */

class Threads {
  /**
   * @param {State} state
   * @param {CallTree} profile
   * @param {TracksData} data
   */
  constructor(state, profile, data) {
    this.state = state;
    this.profile = profile;
    this.moments = new Moments(data);
    this.wholeCells = profile.cellShown;
    this.whole = { from: 0, to: data.duration };
    // What the tracks show, and what the reader has chosen of it.
    this.view = this.whole;
    /** @type {Interval | undefined} */
    this.range = undefined;
    /** @type {Track | undefined} */
    this.chosen = undefined;
    this.amounts = this.moments.sum(this.whole, undefined, 0).states;
    this.hasState = this.amounts.map(Boolean);
    this.idle = 0; // that the range leaves out
    /** @type {string | undefined} */
    this.key = undefined; // of the range and the thread; empty without either
    this.fields = ["from", "to"].map((id) => typedById(id, HTMLInputElement));
    this.finder = typedById("find-track", HTMLInputElement);
    for (const id of ["threads", "thread-keys"]) typedById(id, HTMLElement).hidden = false;
    /** @type {TrackList} */
    this.list = new TrackList(this);
    /** @type {Chart} */
    this.chart = new Chart(this);
    this.listen();
  }

  /**
   * Call this before anything is shown, and again for another tree of the same samples.
   * @param {CallTree} profile
   */
  use(profile) {
    this.profile = profile;
    this.wholeCells = profile.cellShown;
    this.moments.sampleCells = profile.data.sampleCells;
    this.key = undefined;
    this.chart.key = "";
  }

  listen() {
    const { state, finder } = this;
    /** @type {(id: string, action: () => void) => void} */
    const onClick = (id, action) => typedById(id, HTMLElement).addEventListener("click", action);
    onClick("clear-range", () => this.clearRange());
    onClick("clear-track", () => this.choose(undefined));
    onClick("fill-tracks", () => this.magnify());
    onClick("chart-in", () => this.zoom(1 / 2));
    onClick("chart-out", () => this.zoom(2));
    finder.addEventListener("input", () => state.set({ find: finder.value || null }, true));
    finder.addEventListener("keydown", ({ key }) => {
      if (key === "Enter") this.list.pane.scroller.focus();
    });
    for (const field of this.fields) field.addEventListener("change", () => this.readFields());
  }

  readFields() {
    const [from, to] = this.fields.map(({ value }) => (value ? Number(value) * 1e9 : undefined));
    const range = { from: Math.max(from ?? 0, 0), to: Math.min(to ?? Infinity, this.whole.to) };
    const isValid = range.from < range.to;
    if (isValid) this.setRange(range);
    else this.say(`A range must start before its end, and lie in ${formatInterval(this.whole)}.`);
  }

  /** @param {string} text */
  say(text) {
    typedById("range", HTMLElement).textContent = text;
  }

  /**
   * A part of the recording, from two keys of the address.
   * @param {string} fromKey
   * @param {string} toKey
   */
  readInterval(fromKey, toKey) {
    const [from, to] = [this.state.get(fromKey, "0"), this.state.get(toKey, "Infinity")].map(
      (text) => clamp(Math.round(Number(text) * 1e9), 0, this.whole.to),
    );
    return from < to && to - from < this.whole.to ? { from, to } : undefined;
  }

  /**
   * @param {Interval} range
   * @param {boolean} isMinor
   */
  setRange({ from, to }, isMinor = false) {
    const length = clamp(to - from, SHORTEST_RANGE, this.whole.to);
    if (length === this.whole.to && from <= 0) return this.clearRange();
    const start = Math.max(Math.min(from, this.whole.to - SHORTEST_RANGE), 0);
    const [first, last] = [start, start + length].map((time) =>
      String(Number(formatSeconds(time, length / 1000))),
    );
    // The tracks never hide a part of the range.
    const isInView = start >= this.view.from && start + length <= this.view.to;
    this.state.set(
      { from: first, to: last, ...(!isInView && { left: null, right: null }) },
      isMinor,
    );
  }

  clearRange() {
    if (this.range || this.view !== this.whole)
      this.state.set({ from: null, to: null, left: null, right: null });
  }

  magnify() {
    const { state } = this;
    if (this.range) state.set({ left: state.get("from", "0"), right: state.get("to", "Infinity") });
  }

  /**
   * Moves a range back into the recording, keeping its length.
   * @param {number} from
   * @param {number} length
   */
  place(from, length) {
    const start = Math.max(Math.min(from, this.whole.to - length), 0);
    this.setRange({ from: start, to: start + length }, Boolean(this.range));
  }

  /**
   * @param {number} factor of the range's length
   * @param {number} [pivot] the time that stays in place
   */
  zoom(factor, pivot) {
    const { from, to } = this.range ?? this.view;
    const fixed = pivot ?? (from + to) / 2;
    this.place(fixed - (fixed - from) * factor, (to - from) * factor);
  }

  /** @param {Track | undefined} track */
  choose(track) {
    this.state.set({ track: track?.key ?? null });
  }

  /** @returns {Record<string, (() => void) | undefined>} */
  rangeKeys() {
    const { range, view } = this;
    const step = (view.to - view.from) * KEY_STEP;
    const { from, to } = range ?? { from: view.from, to: view.from };
    /** @param {number} sign */
    const move = (sign) => () =>
      range
        ? this.place(from + sign * Math.min(step, to - from), to - from)
        : this.place(from, step);
    /** @param {number} end */
    const stretch = (end) => () => {
      if (end > from) this.setRange({ from, to: Math.min(end, this.whole.to) }, Boolean(range));
    };
    return {
      ArrowLeft: move(-1),
      ArrowRight: move(1),
      ShiftArrowLeft: stretch(to - step),
      ShiftArrowRight: stretch(to + step),
      "+": () => this.zoom(1 / 2),
      "=": () => this.zoom(1 / 2),
      "-": () => this.zoom(2),
      Backspace: () => this.zoom(2),
      m: () => this.magnify(),
      Escape: this.key ? () => this.widen() : undefined,
    };
  }

  // Drops the range, or else the thread.
  widen() {
    if (this.range) this.clearRange();
    else if (this.chosen) this.choose(undefined);
  }

  // The only thread needs no choosing.
  get charted() {
    const { tracks } = this.moments;
    return this.chosen ?? (tracks.length === 1 ? tracks[0] : undefined);
  }

  // Narrows the profile's cells to what the address asks for. The result differs when they do.
  narrow() {
    const wanted = this.state.get("track");
    if (wanted !== (this.chosen?.key ?? ""))
      this.chosen = this.moments.tracks.find(({ key }) => key === wanted);
    this.view = this.readInterval("left", "right") ?? this.whole;
    this.range = this.readInterval("from", "to");
    const key = this.range || this.chosen ? JSON.stringify([this.range, this.chosen?.key]) : "";
    if (key === this.key) return key;
    const { cells, states } = this.moments.sum(
      this.range ?? this.whole,
      this.chosen,
      this.wholeCells.length,
    );
    this.amounts = states;
    this.idle = this.chosen ? 0 : this.setIdleAside(cells);
    this.profile.cellShown = key ? cells : this.wholeCells;
    return (this.key = key);
  }

  /**
   * Empties the idle cells, unless they are all there is, and returns what they held.
   * @param {Float64Array} cells
   */
  setIdleAside(cells) {
    const { isAside } = this.profile.waits;
    if (!cells.some((amount, cell) => amount && !isAside[cell])) return 0;
    const idle = cells.reduce((sum, amount, cell) => sum + amount * isAside[cell], 0);
    cells.forEach((_, cell) => (cells[cell] *= 1 - isAside[cell]));
    return idle;
  }

  // The heading's line on idle time, unless that of the whole profile holds.
  get idleWords() {
    if (!this.key) return undefined;
    return this.idle
      ? `idle, left out: ${formatValue(this.idle, this.profile.data.unit, false)}`
      : "";
  }

  /**
   * The heading's times, for the range.
   * @param {Side} side
   * @returns {Side}
   */
  narrowSide(side) {
    if (!this.range) return side;
    const { from, to } = this.range;
    const [start, end] = [from, to].map(
      (time) => side.start && this.moments.data.start + time / 1e6,
    );
    return { ...side, start, end, duration: to - from };
  }

  /**
   * @param {number[]} amounts for each state
   * @param {boolean} withZeros
   */
  wordStates(amounts, withZeros = false) {
    const { unit } = this.profile.data;
    return this.moments.data.states
      .map((state, i) => [state, `${state} ${formatValue(amounts[i], unit, false)}`])
      .filter((_, i) => amounts[i] || (withZeros && this.hasState[i]));
  }

  /** @param {Search | null} search */
  show(search) {
    const { list, chart, charted } = this;
    const text = this.state.get("find");
    if (this.finder.value !== text) this.finder.value = text;
    list.filter(text);
    typedById("chart-box", HTMLElement).hidden = !charted;
    typedById("chart-title", HTMLElement).textContent = charted ? trackTitle(charted) : "";
    chart.search = search;
    this.showControls();
    this.showLegend();
    for (const part of [list, chart]) {
      part.layOut();
      part.pane.draw();
    }
  }

  showControls() {
    const { range, view, whole, chosen } = this;
    const { from, to } = range ?? whole;
    [from, to].forEach((time, i) => {
      const seconds = String(Number(formatSeconds(time, (to - from) / 1000)));
      Object.assign(this.fields[i], { value: range ? seconds : "", placeholder: seconds });
    });
    const length = formatValue(to - from, "nanoseconds", false);
    this.say(range ? `${length} chosen` : "");
    const isMagnified = from === view.from && to === view.to;
    typedById("fill-tracks", HTMLButtonElement).disabled = !range || isMagnified;
    typedById("clear-range", HTMLButtonElement).disabled = !range && view === whole;
    typedById("chart-out", HTMLButtonElement).disabled = !range;
    typedById("clear-track", HTMLButtonElement).hidden = !chosen;
  }

  showLegend() {
    const { tracks, data } = this.moments;
    const tasks = tracks.filter(({ isTask }) => isTask).length;
    /** @type {(count: number, noun: string) => string} */
    const counted = (count, noun) =>
      `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
    let note =
      counted(tracks.length - tasks, "thread") + (tasks ? `, ${counted(tasks, "task")}` : "");
    if (this.list.text) note += `; ${this.list.rows.length.toLocaleString("en")} found`;
    if (this.moments.isThinned) note += "; thinning has left gaps, which the totals make up for";
    if (data.step) note += `; times are good to ${formatValue(data.step, "nanoseconds", false)}`;
    typedById("states", HTMLElement).replaceChildren(
      ...this.wordStates(this.amounts, true).map(([state, words]) =>
        element("span", "", swatch(stateColour(state)), words),
      ),
      element("span", "spacer"),
      element("span", "", `${note}. Drag to choose a range, click a track to see it alone.`),
    );
  }
}
