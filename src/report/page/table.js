// The functions of the zoomed frame, beside the graph.

const TABLE_ROW_HEIGHT = 20;
// A function's states with less of its own time than this share are not listed.
const SMALLEST_STATE = 0.01;

class Table {
  constructor(state) {
    this.state = state;
    this.rows = [];
    byId("functions").addEventListener("scroll", ({ target }) => {
      if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) this.addRows();
    });
    this.buttons = [...document.querySelectorAll("th button")];
    for (const button of this.buttons) {
      // A second click reverses the order.
      const order = () => (state.get("sort", "self") === button.value ? "-" : "") + button.value;
      button.addEventListener("click", () => state.set({ sort: order() }, true));
    }
  }

  show(zoom, search) {
    byId("functions").scrollTop = 0;
    if (zoom !== this.zoom) this.functions = zoom.view.functionsOf(zoom);
    this.zoom = zoom;
    byId("functions").classList.toggle("comparison", zoom.view.isComparison);
    const order = this.state.get("sort", "self");
    const [key, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
    const byName = (a, b) => (a.name < b.name ? -1 : 1);
    const bySize = (a, b) => Math.abs(b[key]) - Math.abs(a[key]) || byName(a, b);
    const rows = this.functions.filter((row) => !search || search.names[row.id]);
    rows.sort((a, b) => sign * (key === "name" ? byName : bySize)(a, b));

    for (const { value, parentNode } of this.buttons) {
      const direction = (key === "name") === sign > 0 ? "ascending" : "descending";
      parentNode.setAttribute("aria-sort", value === key ? direction : "none");
    }
    const hadFocus = byId("rows").contains(document.activeElement);
    this.rows = rows;
    byId("rows").replaceChildren();
    this.addRows();
    if (hadFocus) byId("rows").firstChild?.focus();
  }

  // Laying rows out is the slowest part of a zoom, so they are added a screenful at a time.
  addRows() {
    const first = byId("rows").childElementCount;
    const next = this.rows.slice(first, first + Math.ceil(innerHeight / TABLE_ROW_HEIGHT));
    byId("rows").append(...next.map((row) => this.rowOf(row)));
  }

  cellOf(value) {
    const { whole, isComparison, profile } = this.zoom.view;
    const tone = !isComparison || !value ? "" : value > 0 ? "more" : "less";
    const share = element("span", "quiet", formatShare(value, whole, isComparison));
    const cell = element(
      "td",
      tone,
      formatValue(value, profile.data.unit, isComparison),
      " ",
      share,
    );
    cell.style.setProperty("--share", formatShare(Math.abs(value), whole));
    return cell;
  }

  rowOf({ name, node, self, total, cells }) {
    const { profile } = this.zoom.view;
    const colour = kindColour(profile.siteAt(profile.site[node]).kind);
    // A long name is cut, but not the file that tells it from its namesakes.
    const plain = profile.strings[profile.siteName[profile.site[node]]];
    const place = name.startsWith(plain) ? name.slice(plain.length) : "";
    const start = name.slice(0, name.length - place.length);
    const parts = [
      swatch(colour),
      element("span", "cut", shorten(start.length > 24 ? withoutPath(start) : start, 300)),
      element("span", "place", shorten(place, 300)),
    ];
    const all = profile.waits.summarize(cells ?? []);
    const states = all.filter(({ sum }) => sum >= SMALLEST_STATE * all[0].sum);
    const isSplit = states.length > 1;
    const label = element("td", "", element("div", "function", ...parts));
    label.title = name;
    for (const { state, sum, waker } of states) {
      // A comparison's figures are changes, which these would not add up to.
      const time = this.zoom.view.isComparison ? "" : ` ${formatValue(sum, profile.data.unit)}`;
      const words = [isSplit ? state + time : state, waker && `woken by ${printable(waker)}`];
      const text = words.filter(Boolean).join(", ");
      label.append(Object.assign(element("div", "waker", text), { title: text }));
    }
    const row = element("tr", "", label, this.cellOf(self), this.cellOf(total));
    const exactly = `^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
    const choose = () =>
      this.state.set({ search: this.state.get("search") === exactly ? null : exactly });
    row.tabIndex = 0;
    row.addEventListener("click", choose);
    row.addEventListener("keydown", (event) => event.key === "Enter" && choose());
    return row;
  }
}
