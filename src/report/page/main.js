// Joins the parts: every control changes the state, and every change of state redraws.

class Page {
  constructor() {
    this.state = new State(() => this.update());
    this.flame = new Flame((frame) => this.zoomTo(frame));
    this.table = new Table(this.state);
    this.prefersDark = matchMedia("(prefers-color-scheme: dark)");
    this.listen();
    this.saved = JSON.parse(byId("data").textContent);
    if (!this.saved)
      this.live = new Live(
        this.state,
        (loaded) => this.receive(loaded),
        (text) => this.fail(text),
      );
    this.update();
  }

  listen() {
    const { state } = this;
    const on = (id, type, action) =>
      byId(id).addEventListener(type, ({ target }) => action(target.value));
    on("search", "input", (text) => state.set({ search: text || null }, true));
    on("by", "change", (by) => state.set({ by, zoom: null }));
    on("scale", "change", (scale) => state.set({ scale }));
    on("invert", "click", () =>
      state.set({ invert: state.get("invert") ? null : "1", zoom: null }),
    );
    on("raw", "click", () => state.set({ raw: state.get("raw") ? null : "1", zoom: null }));
    on("reset", "click", () => state.set({ zoom: null }));
    on("theme", "click", () => state.set({ theme: isDark() ? "light" : "dark" }, true));
    on("show-help", "click", () => byId("help").showModal());
    this.prefersDark.addEventListener("change", () => this.update());
    addEventListener("keydown", (event) => this.press(event));
  }

  press(event) {
    const { flame, state } = this;
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || byId("help").open) return;
    if (target === byId("search") && (key === "Enter" || key === "Escape"))
      byId("scroller").focus();
    if (target.matches("input, select") || (key === "Enter" && target.matches("button, a, tr")))
      return;
    const move = (across, down) => () => {
      byId("scroller").focus();
      flame.step(across, down);
    };
    const action = {
      ArrowLeft: move(-1, 0),
      ArrowRight: move(1, 0),
      ArrowUp: move(0, -1),
      ArrowDown: move(0, 1),
      Enter: () => flame.selected && this.zoomTo(flame.selected),
      Backspace: () => flame.zoom?.parent && this.zoomTo(flame.zoom.parent),
      Escape: () => {
        if (this.threads?.key && !state.get("zoom") && !state.get("search")) this.threads.widen();
        else state.set(state.get("zoom") ? { zoom: null } : { search: null });
      },
      "/": () => byId("search").select(),
      "?": () => byId("show-help").click(),
      i: () => byId("invert").click(),
      r: () => byId("raw").hidden || byId("raw").click(),
      t: () => byId("theme").click(),
    }[key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  zoomTo(frame) {
    this.state.set({ zoom: frame.path || null });
  }

  load(data) {
    this.profile = new Profile(data);
    if (this.saved?.tracks) this.threads ??= new Threads(this.state, this.profile, this.saved.tracks);
    this.threads?.use(this.profile);
    this.viewKey = this.searchText = null;
    byId("title").textContent = printable(data.title);
    document.title = `${printable(data.title)} · profd`;
    const keys = [...new Set([...data.labels, data.by])].filter(Boolean).sort();
    byId("by").replaceChildren(
      new Option("nothing", ""),
      ...keys.map((key) => new Option(printable(key), key)),
    );
    byId("scale-choice").hidden = !data.base;
    byId("scale").querySelector("[value=rates]").hidden = Boolean(data.level);
  }

  receive(data) {
    this.load(data);
    this.update();
  }

  fail(text) {
    document.querySelector("main").classList.remove("loading");
    this.load({
      title: "",
      labels: [],
      shown: {},
      strings: [""],
      groups: [],
      sites: new Array(SITE_WIDTH).fill(0),
      nodes: [-1, 0],
      cells: [],
    });
    this.draw();
    this.notify(text);
  }

  notify(text) {
    byId("notice").hidden = !text;
    byId("notice").textContent = text;
  }

  update() {
    const theme = this.state.get("theme", this.prefersDark.matches ? "dark" : "light");
    document.documentElement.dataset.theme = theme;
    this.live?.update();
    const saved = (this.state.get("raw") && this.saved?.raw) || this.saved;
    if (saved && saved !== this.loaded) this.load((this.loaded = saved));
    if (this.profile) this.draw();
    else this.notify("Loading…");
  }

  draw() {
    const { state, profile } = this;
    // A served profile has only the label that was asked for.
    const by = (this.live ? profile.data.by : state.get("by", profile.data.by)) ?? "";
    const inverted = Boolean(state.get("invert"));
    // Ranges that are dragged out are seldom equally long.
    let scale = state.get("scale", this.live ? "rates" : "totals");
    if (scale === "rates" && profile.data.level) scale = "totals";
    const part = this.threads?.narrow();
    const [viewKey, text] = [JSON.stringify([by, inverted, scale, part]), state.get("search")];
    if (viewKey !== this.viewKey)
      this.view = new View(profile, by, inverted, profile.baseScale(scale));
    if (text !== this.searchText) this.search = text ? new Search(profile, text) : null;
    [this.viewKey, this.searchText] = [viewKey, text];

    const zoom = this.view.find(state.get("zoom"));
    byId("by").value = state.get("by", by);
    byId("scale").value = scale;
    if (byId("search").value !== text) byId("search").value = text;
    byId("invert").setAttribute("aria-pressed", inverted);
    byId("raw").hidden = !(this.live ? state.get("kind") === "off-cpu" : this.saved.raw);
    byId("raw").setAttribute("aria-pressed", Boolean(state.get("raw")));
    byId("reset").disabled = !zoom.parent;
    const emptiness = this.view.showsChange ? "Nothing has changed." : "There are no samples here.";
    this.notify(zoom.weight ? "" : emptiness);
    this.showSummary();
    this.showMatched(zoom);
    this.showLegend();
    this.threads?.show(this.search);
    this.flame.show(zoom, this.search);
    this.table.show(zoom, this.search);
  }

  showSummary() {
    const { type, unit, shown, base, level } = this.profile.data;
    const describe = (name, side, total) => {
      let text = `${name} ${formatValue(total, unit)}`;
      if (side.duration && !level) text += ` in ${formatValue(side.duration, "nanoseconds")}`;
      if (side.duration && type === "cpu" && unit === "nanoseconds")
        text += ` (${(total / side.duration).toFixed(2)} CPUs)`;
      if (side.start)
        text += level ? ` at ${formatTime(side.end)}` : ` · ${formatSpan(side.start, side.end)}`;
      if (side.lost) text += ` · ${side.lost.toLocaleString("en")} samples lost`;
      return element("div", "", text);
    };
    const { root, scale } = this.view;
    const side = this.threads?.narrowSide(shown) ?? shown;
    const lines = type ? [describe(printable(type), side, root.shown)] : [];
    if (base) lines.push(describe("base", base, root.base / scale));
    const idle = printable(this.threads?.idleWords ?? this.profile.data.waits?.idle ?? "");
    if (idle) lines.push(Object.assign(element("div", "idle", idle), { title: idle }));
    byId("summary").replaceChildren(...lines);
  }

  showMatched(zoom) {
    const { search, view } = this;
    let text = "";
    if (search) {
      const { shown, base } = search.within(zoom);
      const words = (value, whole) =>
        `${formatValue(value, this.profile.data.unit)} (${formatShare(value, whole)})`;
      text = `Matched ${view.isComparison ? words(base, zoom.base) + " → " : ""}${words(shown, zoom.shown)}`;
      if (zoom.parent) text += " of the zoomed frame";
    }
    byId("matched").textContent = text;
  }

  showLegend() {
    const entries = this.view.isComparison
      ? [
          ["less than the base", changeColour(-0.7)],
          ["the same", changeColour(0)],
          ["more", changeColour(0.7)],
        ]
      : KINDS.slice(1).map((kind) => [kind, kindColour(kind)]);
    const states = this.view.isComparison ? [] : this.profile.waits.statesOf(this.view.root.cells);
    for (const state of Object.keys(STATE_COLOURS)) {
      const time = states.reduce((sum, [frame, value]) => sum + (stateOfFrame(frame) === state) * value, 0);
      if (time)
        entries.push([`${state} ${formatValue(time, this.profile.data.unit)}`, stateFrameColour(state)]);
    }
    if (this.search) entries.push(["match", matchColour()]);
    const notes = [];
    if (this.view.showsChange) notes.push("Widths are what grew or shrank.");
    else if (this.view.isComparison) notes.push("Widths are both sides together.");
    const { caveat } = this.profile.data;
    if (caveat) notes.push(`${caveat[0].toUpperCase()}${caveat.slice(1)}.`);
    if (this.profile.data.folded)
      notes.push("To fit in max-size, old profiles lack lines and pids, and their rare stacks end in [other].");
    if (this.profile.data.pruned) notes.push("The lightest calls are folded into [other].");
    if (this.profile.data.whyNoTracks) notes.push(this.profile.data.whyNoTracks);
    byId("kinds").replaceChildren(
      ...entries.map(([name, colour]) => element("span", "", swatch(colour), name)),
      ...notes.map((note) => element("span", "", note)),
    );
  }
}

const page = new Page();
