// @ts-check
// What each thread did when, as html_tracks.c writes it. Times are nanoseconds from the start.

/**
 * @typedef {{from: number, to: number}} Interval
 *
 * @typedef {object} TracksData
 * @property {number} start in milliseconds since the epoch
 * @property {number} duration
 * @property {number} step how far off times may be
 * @property {number} period of the timer, or 0
 * @property {boolean} countsAtStart
 * @property {string[]} states
 * @property {string[]} strings
 * @property {number[]} list
 * @property {number[]} samples
 * @property {number[]} moments
 * @property {number[]} [amounts] if they are not the moments' lengths
 *
 * @typedef {object} Track a thread, a goroutine or an asyncio task
 * @property {string} key names it in the address
 * @property {string} name
 * @property {string} process
 * @property {string} host
 * @property {number} pid
 * @property {number} tid
 * @property {boolean} isTask
 * @property {number[]} moments in time order
 * @property {number} busy what it has of every state but sleeping
 *
 * @typedef {Interval & {moment: number}} Run a time in which one stack was the innermost
 */

const TRACK_WIDTH = 8;
const SAMPLE_WIDTH = 2;
const MOMENT_WIDTH = 4;
// A timer is never quite on time, so a sample lasts until the next if that is this many periods on.
const LATEST_NEXT_SAMPLE = 1.5;
// Rounding and scaling to the clock leave less than this share of the waits without a span.
const NOTABLE_THINNING = 0.1;

/** @param {Track} track */
const trackTitle = ({ name, tid }) => (tid ? `${name} (tid ${tid})` : name);

class Moments {
  /** @param {TracksData} data */
  constructor(data) {
    this.data = data;
    const count = data.moments.length / MOMENT_WIDTH;
    this.time = new Float64Array(count);
    this.span = new Float64Array(count);
    // The time that a moment stands for. It is 0 for an event.
    this.length = new Float64Array(count);
    this.sample = new Int32Array(count);
    for (let i = 0, time = 0, period = 0; i < count; i++) {
      const at = i * MOMENT_WIDTH;
      this.time[i] = time += data.moments[at];
      this.span[i] = data.moments[at + 1];
      this.length[i] = data.moments[at + 2] + (this.span[i] || period);
      this.sample[i] = data.moments[at + 3];
      if (!this.span[i]) period = this.length[i];
    }
    this.isThinned = this.findThinning();
    this.amount = data.amounts ?? this.length;
    /** @type {number[]} */
    this.sampleCells = []; // in the call tree that is shown
    this.tracks = this.readTracks();
  }

  // Whether waits or calls stand for many others, which leave gaps in the tracks.
  findThinning() {
    let [unseen, all] = [0, 0];
    this.span.forEach((span, i) => {
      unseen += span && Math.max(this.length[i] - span, 0);
      all += span && this.length[i];
    });
    return unseen > all * NOTABLE_THINNING;
  }

  /** @param {number} moment */
  cellOf(moment) {
    return this.sampleCells[this.sample[moment]];
  }

  /** @param {number} moment */
  stateOf(moment) {
    return this.data.samples[this.sample[moment] * SAMPLE_WIDTH + 1];
  }

  /**
   * Whether it fills little of its span, as when it was joined from several, or no sample met it.
   * @param {number} moment
   */
  isSparse(moment) {
    return this.length[moment] > 0 && this.length[moment] < this.span[moment] / 2;
  }

  /** @returns {Track[]} */
  readTracks() {
    const { list, samples, states } = this.data;
    const strings = this.data.strings.map(printable);
    const tracks = Array.from({ length: list.length / TRACK_WIDTH }, (_, index) => {
      const row = list.slice(index * TRACK_WIDTH, (index + 1) * TRACK_WIDTH);
      const [name, process, host] = row.slice(0, 3).map((id) => strings[id]);
      const [pid, tid, isTask, first, count] = row.slice(3);
      return {
        key: `${hashOf(host).toString(36)}.${pid}.${tid || name}`,
        name: name || (tid ? "thread" : "no thread"),
        process,
        host,
        pid,
        tid,
        isTask: Boolean(isTask),
        moments: Array.from({ length: count }, (_, i) => first + i),
        busy: 0,
      };
    });
    // While a task runs, it shares its moments with a thread.
    this.sample.forEach((sample, moment) =>
      tracks[samples[sample * SAMPLE_WIDTH]]?.moments.push(moment),
    );
    const sleeping = states.indexOf("sleeping");
    for (const track of tracks) {
      if (track.isTask) track.moments.sort((a, b) => this.time[a] - this.time[b]);
      for (const moment of track.moments) {
        if (this.stateOf(moment) !== sleeping) track.busy += this.amount[moment];
      }
    }
    return Moments.inOrder(tracks);
  }

  /**
   * The busiest process comes first, and within it the busiest thread. Tasks follow the threads.
   * @param {Track[]} tracks
   */
  static inOrder(tracks) {
    /** @type {Map<string, {busy: number, tracks: Track[]}>} */
    const processes = new Map();
    for (const track of tracks) {
      const key = `${track.pid} ${track.host}`;
      const process = processes.get(key) ?? { busy: 0, tracks: [] };
      processes.set(key, process);
      process.busy += track.isTask ? 0 : track.busy;
      process.tracks.push(track);
    }
    /** @type {(a: Track, b: Track) => number} */
    const compare = (a, b) =>
      Number(a.isTask) - Number(b.isTask) ||
      b.busy - a.busy ||
      b.moments.length - a.moments.length ||
      a.tid - b.tid;
    return [...processes.values()]
      .sort((a, b) => b.busy - a.busy)
      .flatMap((process) => process.tracks.sort(compare));
  }

  /**
   * As `profd report --from --to` does, this cuts a wait in proportion, and counts it at its start.
   * @param {number} moment
   * @param {Interval} range
   */
  amountWithin(moment, { from, to }) {
    const time = this.time[moment];
    const span = this.span[moment];
    if (!span || this.data.countsAtStart)
      return time >= from && time < to ? this.amount[moment] : 0;
    const shared = Math.min(time + span, to) - Math.max(time, from);
    return shared > 0 ? this.amount[moment] * (shared / span) : 0;
  }

  /**
   * What each cell of the call tree and each state has in a range, of one track or of all.
   * @param {Interval} range
   * @param {Track | undefined} track
   * @param {number} cellCount
   */
  sum(range, track, cellCount) {
    const cells = new Float64Array(cellCount);
    const states = this.data.states.map(() => 0);
    const count = track ? track.moments.length : this.time.length;
    for (let i = 0; i < count; i++) {
      const moment = track ? track.moments[i] : i;
      const amount = this.amountWithin(moment, range);
      if (cellCount) cells[this.cellOf(moment)] += amount;
      states[this.stateOf(moment)] += amount;
    }
    return { cells, states };
  }

  /**
   * For each state that the track has, the share of each of `width` columns that it fills.
   * @param {Track} track
   * @param {Interval} view
   * @param {number} width
   */
  coverage(track, { from, to }, width) {
    /** @type {(Float64Array | undefined)[]} */
    const shares = this.data.states.map(() => undefined);
    const scale = width / (to - from);
    // Only the changes from column to column are noted, so a long wait costs as much as a short one.
    /** @type {(changes: Float64Array, x: number, rise: number) => void} */
    const change = (changes, x, rise) => {
      const column = Math.floor(x);
      changes[column] += rise * (column + 1 - x);
      changes[column + 1] += rise * (x - column);
    };
    for (let i = 0; i < track.moments.length; i++) {
      const moment = track.moments[i];
      const span = this.span[moment];
      const length = this.length[moment];
      const x = (this.time[moment] - from) * scale;
      // An event fills its column.
      const left = span || length ? x : Math.floor(x);
      const right = left + (span || length ? (span || this.extentOf(track.moments, i)) * scale : 1);
      if (left >= width) break;
      if (right <= 0) continue;
      const changes = (shares[this.stateOf(moment)] ??= new Float64Array(width + 2));
      const density = span && length ? Math.min(length / span, 1) : 1;
      change(changes, Math.max(left, 0), density);
      change(changes, Math.min(right, width), -density);
    }
    for (const row of shares) {
      for (let x = 1; row && x < width; x++) row[x] += row[x - 1];
    }
    return shares;
  }

  /**
   * For how long the stack of one of a track's moments is drawn.
   * @param {number[]} moments
   * @param {number} index
   */
  extentOf(moments, index) {
    const moment = moments[index];
    const span = this.span[moment];
    const length = this.length[moment];
    if (span) return this.isSparse(moment) ? length : span;
    const gap = (this.time[moments[index + 1]] ?? Infinity) - this.time[moment];
    const latest = length && Math.max(length, this.data.period) * LATEST_NEXT_SAMPLE;
    return Math.max(gap <= latest ? gap : length, 1);
  }

  /**
   * A track's time without overlaps: a call that another holds interrupts that one. What may have
   * been at any time is left out.
   * @param {Track} track
   */
  runsOf(track) {
    const timed = track.moments.filter(
      (moment) => !this.isSparse(moment) || this.span[moment] <= 2 * this.data.step,
    );
    /** @type {Run[]} */
    const runs = [];
    /** @type {{moment: number, to: number}[]} */
    const open = [];
    let now = 0;
    /** @param {number} time */
    const advance = (time) => {
      while (open.length) {
        const { moment, to } = open[open.length - 1];
        const end = Math.min(to, time);
        if (end > now) runs.push({ from: now, to: end, moment });
        now = Math.max(now, end);
        if (to > time) break;
        open.pop();
      }
      now = time;
    };
    timed.forEach((moment, i) => {
      advance(this.time[moment]);
      open.push({ moment, to: now + this.extentOf(timed, i) });
    });
    advance(Infinity);
    return runs;
  }
}
