// The data that html.c writes, and the trees and tables made from it.

// As in frame_kind.h.
const KINDS = ["marker", "native", "inlined", "kernel", "interpreted"];
const SITE_WIDTH = 6;
const NO_SITE = { file: "", module: "", line: 0, kind: "marker" };

// The call tree. A node's parent has a lower number. Each line of a function has a node of its own,
// and a function is known by its title, such as "parse [a.py]". A cell holds the values of the
// samples that end at one node and have one group of labels.
class Profile {
  constructor(data) {
    this.data = data;
    this.strings = data.strings.map(printable);
    const column = (Type, list, width, offset) => {
      const values = new Type(list.length / width);
      for (let i = 0; i < values.length; i++) values[i] = list[i * width + offset];
      return values;
    };
    [this.parent, this.site] = [0, 1].map((i) => column(Int32Array, data.nodes, 2, i));
    [this.siteTitle, this.siteName] = [0, 1].map((i) =>
      column(Int32Array, data.sites, SITE_WIDTH, i),
    );
    this.name = this.site.map((site) => this.siteTitle[site]);
    [this.cellNode, this.cellGroup] = [0, 1].map((i) => column(Int32Array, data.cells, 4, i));
    [this.cellShown, this.cellBase] = [2, 3].map((i) => column(Float64Array, data.cells, 4, i));
    this.numberDepthFirst();
    this.waits = new Waits(this);
  }

  // Gives each node a place such that those below it fill the places up to its end.
  numberDepthFirst() {
    const count = this.parent.length;
    const size = new Int32Array(count).fill(1);
    for (let node = count - 1; node > 0; node--) size[this.parent[node]] += size[node];
    [this.place, this.end, this.nodeAt] = [0, 0, 0].map(() => new Int32Array(count));
    this.end[0] = 1;
    for (let node = 1; node < count; node++) {
      const place = (this.place[node] = this.end[this.parent[node]]);
      this.end[this.parent[node]] += size[node];
      this.end[node] = place + 1;
      this.nodeAt[place] = node;
    }
  }

  siteAt(site) {
    const [file, module, line, kind] = this.data.sites.slice(
      SITE_WIDTH * site + 2,
      SITE_WIDTH * (site + 1),
    );
    return { file: this.strings[file], module: this.strings[module], line, kind: KINDS[kind] };
  }

  labelOf(group, key) {
    const pairs = this.data.groups[group];
    for (let i = 0; i < pairs.length; i += 2) {
      if (this.data.strings[pairs[i]] === key) return this.strings[pairs[i + 1]];
    }
    return "(none)";
  }

  // The factor that makes the base comparable.
  baseScale(mode) {
    const sum = (values) => values.reduce((total, value) => total + value, 0);
    const { shown, base, level } = this.data;
    let scale = 1;
    if (base && mode === "rates" && !level) scale = shown.duration / base.duration;
    if (base && mode === "shares") scale = sum(this.cellShown) / sum(this.cellBase);
    return Number.isFinite(scale) && scale > 0 ? scale : 1;
  }
}

// One box of the graph. Children are made when first needed, so the cost of a view follows what
// is on the screen. `nodes` tells how far along its stack each of the cells has been followed.
class Frame {
  constructor(view, parent, name, nameId, cells, nodes) {
    Object.assign(this, { view, parent, name, nameId, cells, nodes });
    this.depth = parent ? parent.depth + 1 : 0;
    this.shown = this.base = this.weight = this.selfShown = this.selfBase = 0;
    const { cellShown, cellBase, cellNode } = view.profile;
    for (let i = 0; i < cells.length; i++) {
      const [shown, base] = [cellShown[cells[i]], cellBase[cells[i]] * view.scale];
      this.shown += shown;
      this.base += base;
      this.weight += view.showsChange ? Math.abs(shown - base) : Math.abs(shown) + Math.abs(base);
      if (nodes && nodes[i] === cellNode[cells[i]]) {
        this.selfShown += shown;
        this.selfBase += base;
      }
    }
  }

  // Where most of this frame's own samples are: those of the shown side, if it has any.
  get site() {
    if (!this.nodes) return NO_SITE;
    if (this.knownSite) return this.knownSite;
    const { profile } = this.view;
    const values = this.shown ? profile.cellShown : profile.cellBase;
    const weights = new Map();
    this.nodes.forEach((node, i) => {
      const [site, weight] = [profile.site[node], Math.abs(values[this.cells[i]])];
      if (weight) weights.set(site, (weights.get(site) ?? 0) + weight);
    });
    const [best] = [...weights].sort((a, b) => b[1] - a[1]);
    return (this.knownSite = profile.siteAt(best?.[0] ?? profile.site[this.nodes[0]]));
  }

  get hash() {
    return (this.knownHash ??= hashOf(this.name));
  }

  get children() {
    return (this.knownChildren ??= this.view.childrenOf(this));
  }

  // Names the frame in the address, in a way that survives other data.
  get path() {
    const steps = [];
    for (let frame = this; frame.parent; frame = frame.parent) steps.push(frame.hash.toString(36));
    return steps.reverse().join(".");
  }
}

class View {
  constructor(profile, by, inverted, scale) {
    Object.assign(this, { profile, by, inverted, scale });
    // Most memory stays as it is, and would leave no room for what changed.
    this.showsChange = Boolean(profile.data.base && profile.data.level);
    const { place, cellNode, cellShown, cellBase } = profile;
    // Cells are empty if they are idle, or outside the chosen range or thread.
    const cells = Array.from(cellNode.keys())
      .filter((cell) => cellShown[cell] || cellBase[cell])
      .sort((a, b) => place[cellNode[a]] - place[cellNode[b]]);
    this.root = new Frame(this, null, "all", -1, cells, null);
    this.isComparison = Boolean(profile.data.base);
    // As in pprof, a change is a share of the base.
    this.whole = this.root.base || this.root.shown;
  }

  childrenOf(frame) {
    let children;
    if (this.by && !frame.parent) children = this.groupsOf(frame);
    else children = this.inverted ? this.callersOf(frame) : this.calleesOf(frame);
    return children.sort((a, b) => b.weight - a.weight || (a.name < b.name ? -1 : 1));
  }

  groupsOf(frame) {
    const { profile } = this;
    const values = profile.data.groups.map((_, group) => profile.labelOf(group, this.by));
    const parts = new Map(values.map((value) => [value, []]));
    for (const cell of frame.cells) parts.get(values[profile.cellGroup[cell]]).push(cell);
    return [...parts]
      .filter(([, cells]) => cells.length)
      .map(
        ([value, cells]) =>
          new Frame(this, frame, `${printable(this.by)}=${value}`, -1, cells, null),
      );
  }

  // The cells are in depth-first order, so each node has one run of them.
  calleesOf(frame) {
    const { place, end, nodeAt, cellNode } = this.profile;
    let [node, child] = [-1, 0];
    return this.split(frame, (cell, i) => {
      const owner = frame.nodes?.[i] ?? 0;
      if (cellNode[cell] === owner) return 0;
      if (owner !== node) [node, child] = [owner, nodeAt[place[owner] + 1]];
      while (end[child] <= place[cellNode[cell]]) child = nodeAt[end[child]];
      return child;
    });
  }

  callersOf(frame) {
    const { parent, cellNode, waits } = this.profile;
    return this.split(frame, (cell, i) =>
      frame.nodes ? parent[frame.nodes[i]] : waits.end[cellNode[cell]],
    );
  }

  // A frame for each function that the cells go on to. `nextNode` gives 0 where a stack ends.
  split(frame, nextNode) {
    const { name, strings } = this.profile;
    const parts = new Map();
    frame.cells.forEach((cell, i) => {
      const node = nextNode(cell, i);
      if (!node) return;
      let part = parts.get(name[node]);
      if (!part) parts.set(name[node], (part = { cells: [], nodes: [] }));
      part.cells.push(cell);
      part.nodes.push(node);
    });
    return Array.from(
      parts,
      ([id, { cells, nodes }]) => new Frame(this, frame, strings[id], id, cells, nodes),
    );
  }

  // The frame with this path, or the last one on the way to it.
  find(path) {
    let frame = this.root;
    for (const step of path ? path.split(".") : []) {
      const hash = parseInt(step, 36);
      const child = frame.children.find((candidate) => candidate.hash === hash);
      if (!child) break;
      frame = child;
    }
    return frame;
  }

  // Each function in the frame's samples. In a comparison, the values are changes.
  functionsOf(frame) {
    const { parent, name, place, end, nodeAt, cellNode, cellShown, cellBase, strings } =
      this.profile;
    const { waits } = this.profile;
    const [self, total] = [0, 0].map(() => new Float64Array(parent.length));
    const waited = new Map(); // for each function, the cells of its own waits
    const used = new Uint8Array(parent.length);
    for (const cell of frame.cells) {
      const [owner, last] = [waits.owner[cell], waits.end[cellNode[cell]]];
      const value = cellShown[cell] - cellBase[cell] * this.scale;
      self[owner] += value;
      total[last] += value;
      used[last] = 1;
      if (!this.profile.data.waits) continue;
      if (!waited.has(name[owner])) waited.set(name[owner], []);
      waited.get(name[owner]).push(cell);
    }
    for (let node = parent.length - 1; node > 0; node--) {
      total[parent[node]] += total[node];
      used[parent[node]] |= used[node];
    }
    const rows = [];
    const rowOf = new Array(strings.length);
    for (let at = 1; at < parent.length; at++) {
      const node = nodeAt[at];
      if (!used[node]) continue;
      const id = name[node];
      if (!rowOf[id])
        rows.push((rowOf[id] = { id, node, name: strings[id], self: 0, total: 0, until: 0 }));
      const row = rowOf[id];
      row.self += self[node];
      row.cells = waited.get(id);
      // A recursive function counts once in each stack.
      if (place[node] >= row.until) {
        row.total += total[node];
        row.until = end[node];
      }
    }
    return rows;
  }
}

// A regular expression, or plain text where it is none. It minds case only if it has a capital.
class Search {
  constructor(profile, text) {
    const flags = /[A-Z]/.test(text) ? "" : "i";
    const literal = flags
      ? (name) => name.toLowerCase().includes(text)
      : (name) => name.includes(text);
    let test = literal;
    try {
      const pattern = new RegExp(text, flags);
      test = (name) => pattern.test(name) || literal(name);
    } catch {
      // Such as "operator(" or "c++".
    }
    this.profile = profile;
    // The file in a title counts only for a text that asks for one, as a row of the table does.
    const searched = / \\?\[/.test(text) ? profile.siteTitle : profile.siteName;
    this.names = new Array(profile.strings.length);
    profile.siteTitle.forEach((title, site) => {
      this.names[title] ??= test(profile.strings[searched[site]]);
    });
    this.stacks = new Uint8Array(profile.parent.length);
    for (let node = 1; node < this.stacks.length; node++) {
      this.stacks[node] = this.stacks[profile.parent[node]] || this.names[profile.name[node]];
    }
  }

  // The values of the frame's samples that have a match anywhere in their stack.
  within(frame) {
    const { cellNode, cellShown, cellBase, waits } = this.profile;
    const sum = { shown: 0, base: 0 };
    for (const cell of frame.cells) {
      if (!this.stacks[waits.end[cellNode[cell]]]) continue;
      sum.shown += cellShown[cell];
      sum.base += cellBase[cell] * frame.view.scale;
    }
    return sum;
  }
}
