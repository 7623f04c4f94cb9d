// Usage: node_frames.js SECONDS WORK... Each work runs for that much CPU time.
const { Worker, isMainThread, workerData } = require("worker_threads");
const fs = require("fs");
const vm = require("vm");

function spin(rounds) { // @ spin_start
  let x = rounds;
  for (let i = 0; i < rounds; i++) x = (x * 31 + i) & 0xffff; // @ spin
  return x;
}

class Cart {
  price(rounds) {
    return spin(rounds) + 1; // @ price
  }
}

const shop = {};
shop.größe = function (cart, rounds) {
  return cart.price(rounds) + 1; // @ size
};

function 合計(cart, rounds) {
  const sum = shop.größe(cart, rounds); // @ total
  return sum + 1;
}

const cart = new Cart();

function chain() {
  let sum = 0;
  for (let i = 0; i < 200; i++) sum ^= 合計(cart, 500); // @ chain
  return sum;
}

// A callback of native code.
function revive() {
  JSON.parse("1", function reviver() {
    return spin(100000);
  });
}

// Its time goes to a library that keeps no frame pointer, or to the collector.
const block = Buffer.alloc(1 << 20);
function digest() {
  require("crypto").createHash("sha256").update(block).digest();
}

const letters = "ab".repeat(50000);
function match() {
  /(?:a|b)+\d|c$/y.test(letters);
}

let kept = [];
function allocate() {
  kept = Array.from({ length: 20000 }, (_, id) => ({ id }));
}

function descend(depth) {
  return (depth ? descend(depth - 1) : spin(1000000)) + 1;
}

function deep() {
  descend(300);
}

// V8 keeps the variables of such a function in a table.
const variables = Array.from({ length: 100 }, (_, i) => `v${i}`);
const crowded = vm.runInThisContext(
  `(function crowded() {\nlet ${variables};\nthis.spin(100000);\nreturn () => [${variables}];\n})`,
  { filename: "/crowded.js", lineOffset: 10 },
).bind({ spin });

// Functions of the same size come and go, while the collector moves all that it can.
function churn(name) {
  const inner = `function inner_${name}(x) {\nreturn spin(x) + 1;\n}`;
  const outer = `function outer_${name}() {\nlet x = 0;
    for (let i = 0; i < 3000; i++) x ^= inner_${name}(500);\nreturn x;\n}`;
  const source = `// ${Math.random().toFixed(9)}\n${inner}\nreturn ${outer}`;
  vm.compileFunction(source, ["spin"], { filename: `/${name}.js` })(spin)();
  kept = Array.from({ length: 2000 }, (_, id) => ({ id }));
}

function in_a() {
  churn("a");
}

function in_b() {
  churn("b");
}

let turns = 0;
function reuse() {
  (turns++ % 2 ? in_a : in_b)();
  if (turns % 9 == 0) gc();
}

// `enter` calls a function without a name, which calls `count`, and then back into JavaScript.
function instantiate(name) {
  const sized = (bytes) => [bytes.length, ...bytes];
  const text = (string) => sized([...Buffer.from(string)]);
  const section = (id, ...bytes) => [id, ...sized(bytes.flat())];
  const countTo65536 = [3, 0x40, 0x20, 0, 0x41, 1, 0x6a, 0x22, 0, 0x41, 0x80, 0x80, 4, 0x48, 13, 0, 11];
  const bytes = [
    [0, 97, 115, 109, 1, 0, 0, 0],
    section(1, 1, 0x60, 0, 0),
    section(2, 1, text("host"), text("back"), 0, 0),
    section(3, 3, 0, 0, 0),
    section(7, 1, text("enter"), 0, 3),
    section(10, 3, sized([1, 1, 0x7f, ...countTo65536, 11]), sized([0, 16, 1, 16, 0, 11]), sized([0, 16, 2, 11])),
    section(0, text("name"), section(1, 2, 1, text(`count_${name}`), 3, text(`enter_${name}`))),
  ];
  const module = new WebAssembly.Module(new Uint8Array(bytes.flat()));
  const back = () => spin(20000);
  return new WebAssembly.Instance(module, { host: { back } }).exports.enter;
}

const entries = {};
function wasm() {
  (entries.a ??= instantiate("a"))();
}

function other_wasm() {
  (entries.b ??= instantiate("b"))();
}

function nap(milliseconds = 5) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

function wait() {
  fs.writeSync(1, "waiting\n");
  fs.readSync(0, Buffer.alloc(1));
  process.exit();
}

function poll() {
  fs.existsSync("/");
  spin(100000);
  nap(2);
}

function hopeful(call) {
  return swallowed(call) + 1; // @ hopeful
}

function swallowed(call) {
  return call() + 1; // @ swallowed
}

// The code of `hopeful` is thrown away while it waits for a call.
function deoptimized(seconds) {
  require("v8").setFlagsFromString("--allow-natives-syntax");
  const ask = (what, target) => new Function("f", `%${what}(f)`)(target);
  let is_time = false;
  function upset() {
    if (!is_time) return 0;
    ask("DeoptimizeFunction", hopeful);
    repeat(() => spin(100000), seconds);
    nap(250);
    return 0;
  }
  ask("NeverOptimizeFunction", upset);
  for (const target of [hopeful, swallowed]) ask("PrepareFunctionForOptimization", target);
  hopeful(upset);
  hopeful(upset);
  ask("OptimizeFunctionOnNextCall", hopeful);
  is_time = true;
  hopeful(upset);
}

function repeat(work, seconds) {
  const used = () => Number(fs.readFileSync("/proc/thread-self/schedstat", "utf8").split(" ")[0]);
  const end = used() + seconds * 1e9;
  do for (let i = 0; i < 10; i++) work();
  while (used() < end);
}

const works = { chain, revive, match, digest, allocate, deep, crowded, reuse, wasm, other_wasm, wait, poll };
const [seconds, ...names] = isMainThread ? process.argv.slice(2) : workerData;
for (const name of names) {
  if (name == "worker") new Worker(__filename, { workerData: [seconds, "chain"] });
  else if (name == "deoptimized") deoptimized(seconds);
  else repeat(works[name], seconds);
}
// The profiler reads the code of the last samples a moment later.
nap(400);
