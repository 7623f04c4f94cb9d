// @ts-check
// What the page knows of off-CPU and wall profiles: states, wakers, and whose time a wait is.

/**
 * @typedef {object} WaitsData as html.c writes it
 * @property {number[]} owners a node for each cell
 * @property {number[]} wakers for each cell, in `wakerNames`; empty if there are none
 * @property {string[]} wakerNames
 * @property {number[]} aside the idle cells
 */

const WAKER_FRAME = "[woken by]";
const STATE_FRAME = /^\[(running|sleeping|runnable|throttled)(?:: (.*))?\]$/;
/** @type {Record<string, number[]>} hue and saturation */
const STATE_COLOURS = {
  running: [140, 52],
  sleeping: [212, 60],
  runnable: [40, 90],
  throttled: [0, 78],
};
/** @type {Record<string, string>} */
const STATE_MEANINGS = {
  running: "On a CPU",
  sleeping: "Blocked until something else happens",
  runnable: "Waiting for a CPU",
  throttled: "Held back by its cgroup's CPU limit",
};

/** @param {string} name of a marker @returns {string | undefined} */
const stateOfFrame = (name) => STATE_FRAME.exec(name)?.[1];

/** @param {string} state */
function stateFrameColour(state) {
  const [hue, saturation] = STATE_COLOURS[state];
  return `hsl(${hue} ${saturation}% ${isDark() ? 42 : 64}%)`;
}

/** @param {string} name of a marker @returns {string | undefined} */
function explainWaitFrame(name) {
  if (name === WAKER_FRAME) return "Below is the stack of whoever ended the wait";
  return STATE_MEANINGS[stateOfFrame(name) ?? ""];
}

// Where the waiter's part of each stack ends. Other profiles have no other part.
class Waits {
  /** @param {CallTree} profile */
  constructor(profile) {
    const { parent, site, name, strings, cellNode, data } = profile;
    this.profile = profile;
    // For each node: itself, or if it is a waker's, the waiter's last.
    this.end = Int32Array.from(parent.keys());
    const waker = strings.indexOf(WAKER_FRAME);
    for (let node = 1; waker >= 0 && node < parent.length; node++) {
      const above = parent[node];
      if (this.end[above] !== above) this.end[node] = this.end[above];
      else if (name[node] === waker && profile.siteAt(site[node]).kind === "marker")
        this.end[node] = above;
    }
    // For each cell, the node whose own time it is.
    this.owner = data.waits?.owners ?? cellNode.map((node) => this.end[node]);
    this.isAside = new Uint8Array(cellNode.length);
    for (const cell of data.waits?.aside ?? []) this.isAside[cell] = 1;
  }

  /** @param {number} cell @returns {string} such as "[sleeping: lock]", if it has a state */
  lastFrameOf(cell) {
    const { strings, name, cellNode } = this.profile;
    return strings[name[this.end[cellNode[cell]]]];
  }

  /**
   * Adds up the cells by a text, and gives the largest first.
   * @param {number[]} cells
   * @param {(cell: number) => string} textOf
   * @returns {[string, number][]}
   */
  rank(cells, textOf) {
    const sums = new Map();
    for (const cell of this.profile.data.waits ? cells : []) {
      const text = textOf(cell);
      sums.set(text, (sums.get(text) ?? 0) + this.profile.cellShown[cell]);
    }
    return [...sums].filter(([, sum]) => sum).sort((a, b) => b[1] - a[1]);
  }

  /** @param {number[]} cells @returns {[string, number][]} by their states' frames */
  statesOf(cells) {
    return this.rank(cells, (cell) => this.lastFrameOf(cell)).filter(([name]) => stateOfFrame(name));
  }

  /**
   * The cells' time in each state, largest first, and who ended most of those waits.
   * @param {number[]} cells
   * @returns {{state: string, sum: number, waker?: string}[]}
   */
  summarize(cells) {
    const { waits } = this.profile.data;
    if (!waits) return [];
    const { wakers, wakerNames } = waits;
    return this.statesOf(cells).map(([state, sum]) => {
      const alike = cells.filter((cell) => wakers[cell] && this.lastFrameOf(cell) === state);
      return { state, sum, waker: this.rank(alike, (cell) => wakerNames[wakers[cell]])[0]?.[0] };
    });
  }
}
