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
  for (let i = 0; i < rounds; i++) {
    keep((200 * MIB) / rounds);
    churn((600 * MIB) / rounds);
  }
  console.log("done");
});
