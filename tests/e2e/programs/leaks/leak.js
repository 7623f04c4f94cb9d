// As leak.c.
const MIB = 1 << 20;
const [size, rounds] = process.argv.slice(2).map(Number);
const kept = [];

function keep(total) {
  for (let i = size; i <= total; i += size) kept.push(new Array(size / 8).fill(1));
}

function churn(total) {
  for (let i = size; i <= total; i += size) globalThis.last = new Array(size / 8).fill(2);
}

console.log("ready");
process.stdin.once("data", () => {
  // Until profd has read this runtime's file, its samples lack the JavaScript frames.
  if (process.env.WARM_UP) {
    churn(8 * MIB);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 700);
  }
  for (let i = 0; i < rounds; i++) {
    keep((200 * MIB) / rounds);
    churn((600 * MIB) / rounds);
  }
  console.log("done");
});
