// The functions of the zoomed frame, beside the graph.

const MAX_TABLE_ROWS = 100;

class Table {
  constructor(state) {
    this.state = state;
    this.buttons = [...document.querySelectorAll("th button")];
    for (const button of this.buttons) {
      // A second click reverses the order.
      const order = () => (state.get("sort", "self") === button.value ? "-" : "") + button.value;
      button.addEventListener("click", () => state.set({ sort: order() }, true));
    }
  }

  show(zoom, search) {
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
    byId("rows").replaceChildren(...rows.slice(0, MAX_TABLE_ROWS).map((row) => this.rowOf(row)));
    if (hadFocus) byId("rows").firstChild?.focus();
    const hidden = rows.length - MAX_TABLE_ROWS;
    byId("more").textContent =
      hidden > 0 ? `${hidden.toLocaleString("en")} more: search or zoom to see them` : "";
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

  rowOf({ name, node, self, total }) {
    const colour = kindColour(this.zoom.view.profile.siteOf(node).kind);
    const label = element(
      "td",
      "",
      swatch(colour),
      shorten(name.length > 24 ? withoutPath(name) : name, 300),
    );
    label.title = name;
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
