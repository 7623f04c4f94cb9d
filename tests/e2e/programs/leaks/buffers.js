// As leak.c, with memory that lies outside the collector's heap.
const MIB = 1 << 20;
const [size, rounds] = process.argv.slice(2).map(Number);
const kept = [];

function keep(total) {
  for (let i = size; i <= total; i += size) kept.push(Buffer.alloc(size));
}

function churn(total) {
  for (let i = size; i <= total; i += size) globalThis.last = Buffer.alloc(size);
}

console.log("ready");
process.stdin.once("data", async () => {
  // From a first sample, profd learns how to read this process's frames.
  churn(16 * MIB);
  await new Promise((resolve) => setTimeout(resolve, 1000));
  for (let i = 0; i < rounds; i++) {
    keep((200 * MIB) / rounds);
    churn((600 * MIB) / rounds);
  }
  gc();
  console.log("done");
});
