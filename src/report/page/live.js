// What the page does when the daemon serves it: asks for the timeline and for the chosen ranges.

const DEFAULT_WINDOW_MINUTES = "60";
const REFRESH_MILLISECONDS = 60000;
const BUSY_RETRY_MILLISECONDS = 500;

function apiAddress(route, parameters) {
  // fetch refuses an address that holds a password, as the page's own may.
  const address = new URL("api/" + route, location.origin + location.pathname);
  address.search = new URLSearchParams(
    Object.entries(parameters).filter(([, value]) => value !== null),
  );
  return address.href;
}

// Fetches one route, and forgets an answer that a newer question has overtaken.
class Loader {
  constructor(route, onData, onError) {
    Object.assign(this, { route, onData, onError });
  }

  async load(parameters, again = false) {
    const address = apiAddress(this.route, parameters);
    if (address === this.address && (!again || this.pending)) return;
    this.address = address;
    this.pending?.abort();
    const request = (this.pending = new AbortController());
    let data;
    try {
      let response;
      while ((response = await fetch(address, { signal: request.signal })).status === 503) {
        await new Promise((resume) => setTimeout(resume, BUSY_RETRY_MILLISECONDS));
      }
      if (!response.ok) throw new Error(await response.text());
      data = await response.json();
    } catch (error) {
      if (request.signal.aborted) return;
      this.address = this.pending = null;
      return this.onError(error instanceof TypeError ? "profd does not answer." : error.message);
    }
    this.pending = null;
    this.onData(data);
  }
}

class Live {
  constructor(state, onProfile, onError) {
    this.state = state;
    this.timeline = new Timeline(
      ([since, until], isBase) =>
        isBase
          ? this.choose(this.range(), [since, until])
          : state.set({ since, until, kill: null }),
      ({ id }) => state.set({ kill: String(id) === state.get("kill") ? null : id, zoom: null }),
    );
    this.graphs = new Loader("graph", onProfile, onError);
    this.timelines = new Loader("timeline", (data) => this.receive(data), onError);
    byId("history").hidden = false;
    this.listen();
    setInterval(
      () => document.hidden || this.state.time("to") || this.loadTimeline(true),
      REFRESH_MILLISECONDS,
    );
  }

  listen() {
    const { state } = this;
    const noRanges = { since: null, until: null, base_since: null, base_until: null, kill: null };
    for (const button of byId("windows").children) {
      button.addEventListener("click", () => {
        this.whole = this.timelines.address = null;
        state.set({ window: button.value, from: null, to: null, ...noRanges });
      });
    }
    byId("kind").addEventListener("change", ({ target }) => {
      this.whole = null;
      state.set({ kind: target.value || null, zoom: null, kill: null });
    });
    byId("show").addEventListener("change", ({ target }) => {
      const noBase = target.value === "growth" && { base_since: null, base_until: null };
      state.set({ show: target.value, kill: null, ...noBase });
    });
    byId("kills").addEventListener("change", ({ target }) =>
      state.set({ kill: target.value || null, zoom: null }),
    );
    byId("magnify").addEventListener("click", () => {
      const times = [...this.range(), ...(this.chosen("base_") ?? [])];
      const [from, to] = [Math.min(...times), Math.max(...times)];
      const margin = Math.round((to - from) / 4);
      state.set({ from: from - margin, to: to + margin });
    });
    byId("compare").addEventListener("click", () => {
      if (this.chosen("base_")) return state.set({ base_since: null, base_until: null });
      // With nothing chosen, the newer half is compared with the older.
      const [start, until] = this.range();
      const middle = this.data.bars.find((bar) => bar.start >= (start + until) / 2)?.start;
      const since = this.chosen("") || !(middle < until) ? start : middle;
      this.choose([since, until], [2 * since - until, since]);
    });
    for (const id of ["since", "until"]) {
      byId(id).addEventListener("change", () => {
        const [since, until] = ["since", "until"].map((name) => Date.parse(byId(name).value));
        if (!(since > 0 && since < until)) return;
        const outside = since < this.data.since - 1000 || until > this.data.until + 1000;
        const margin = 2 * (until - since);
        state.set({
          since,
          until,
          kill: null,
          ...(outside && { from: Math.max(since - margin, 1), to: until + margin }),
        });
      });
    }
  }

  choose([since, until], [baseSince, baseUntil]) {
    this.state.set({ since, until, base_since: baseSince, base_until: baseUntil, kill: null });
  }

  chosen(prefix) {
    const range = ["since", "until"].map((key) => this.state.time(prefix + key));
    return range[0] && range[0] < range[1] ? range : null;
  }

  // Until a range is chosen, the graph stays with the first timeline, so it does not move while read.
  range() {
    return this.chosen("") ?? this.whole;
  }

  // What the graph tells of memory. A chosen range shows what grew in it, unless it has a base.
  shown() {
    if (!this.data.level) return null;
    const show = this.state.get("show", this.chosen("") ? "growth" : "held");
    return show === "growth" && this.chosen("base_") ? "held" : show;
  }

  loadTimeline(again) {
    const { state } = this;
    const [since, until] = [state.time("from"), state.time("to")];
    const minutes = Number(state.get("window")) || DEFAULT_WINDOW_MINUTES;
    const span = since < until ? { since, until } : { last: minutes * 60000 };
    this.timelines.load({ kind: state.get("kind") || null, ...span }, again);
  }

  receive(data) {
    this.data = data;
    byId("services").replaceChildren(
      ...data.services.map((name, i) => this.serviceButton(name, i)),
    );
    this.listKills();
    if (data.bars.length) this.whole ??= [data.bars[0].start, data.bars.at(-1).end];
    if (!this.range()) setTimeout(() => this.loadTimeline(true), 4 * BUSY_RETRY_MILLISECONDS);
    if (!this.range() && !this.state.get("kill")) {
      this.graphs.address = null;
      this.graphs.onError(
        "There are no profiles here yet. The first is stored when an interval ends.",
      );
    }
    this.update();
  }

  listKills() {
    const { kills, unmarked_kills: unmarked } = this.data;
    const count = kills.length + unmarked;
    const heading = `${count} OOM kill${count === 1 ? "" : "s"}`;
    const options = kills.map((kill) => {
      const text = `${killName(kill)}, ${formatSize(kill.bytes)}, ${formatTime(kill.time)}`;
      return new Option(text, kill.id);
    });
    byId("kills").hidden = !count;
    byId("kills").replaceChildren(
      new Option(unmarked ? `${heading}; the last ${kills.length} are marked` : heading, ""),
      ...options.reverse(),
    );
  }

  showControls(range, base) {
    const { state, data } = this;
    const service = state.get("service", null);
    const kill = state.get("kill");
    this.timeline.show(data, kill ? null : this.chosen(""), kill ? null : base, service, kill);
    const kinds = [...byId("kind").options];
    for (const option of kinds)
      option.hidden = ![...data.kinds, "", state.get("kind")].includes(option.value);
    byId("kind").hidden = kinds.filter((option) => !option.hidden).length < 2;
    byId("kind").value = state.get("kind");
    byId("show").hidden = !data.level;
    byId("show").value = this.shown();
    byId("kills").value = data.kills.some(({ id }) => String(id) === kill) ? kill : "";
    const minutes = state.time("to") ? "" : state.get("window", DEFAULT_WINDOW_MINUTES);
    for (const button of byId("windows").children)
      button.setAttribute("aria-pressed", button.value === minutes);
    ["since", "until"].forEach((id, i) => {
      if (range && document.activeElement !== byId(id))
        byId(id).value = formatTime(range[i]).replace(" ", "T");
    });
    byId("magnify").disabled = !this.chosen("");
    byId("compare").disabled = !range;
    byId("compare").setAttribute("aria-pressed", Boolean(base));
    data.services.forEach((name, i) => {
      byId("services").children[i].setAttribute("aria-pressed", name !== null && name === service);
    });
  }

  serviceButton(name, index) {
    const { state } = this;
    const button = element("button", "", swatch(serviceColour(index)), serviceName(name));
    button.disabled = name === null;
    button.addEventListener("click", () =>
      state.set({
        service: name === state.get("service", null) ? null : name,
        zoom: null,
        kill: null,
      }),
    );
    return button;
  }

  update() {
    const { state } = this;
    this.loadTimeline(false);
    if (!this.data) return;
    const [range, base] = [this.range(), this.chosen("base_")];
    this.showControls(range, base);
    if (state.get("kill")) return this.loadGraph({ kind: "oom", id: state.get("kill") }, {});
    // What can be asked depends on the kind, so the graph waits for that kind's timeline.
    if (!range || this.data.kind !== (state.get("kind") || "cpu")) return;
    this.loadGraph(
      {
        kind: state.get("kind") || null,
        since: range[0],
        until: range[1],
        service: state.get("service", null),
      },
      {
        base_since: base && base[0],
        base_until: base && base[1],
        type: this.shown() === "allocated" ? "alloc_space" : null,
        growth: this.shown() === "growth" ? 1 : null,
        raw: state.get("raw") && state.get("kind") === "off-cpu" ? 1 : null,
      },
    );
  }

  loadGraph(profiles, view) {
    byId("download").href = apiAddress("pprof", profiles);
    this.graphs.load({ ...profiles, ...view, by: this.state.get("by", "service_name") || null });
    document.querySelector("main").classList.toggle("loading", Boolean(this.graphs.pending));
  }
}
