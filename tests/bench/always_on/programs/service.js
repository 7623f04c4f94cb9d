// For each line of input: handles some JSON documents, and answers with a line.
function render(count) {
  return JSON.stringify(Array.from({ length: count }, (_, id) => ({ id, name: `item${id}` })));
}

function handle(text) {
  const names = JSON.parse(text).map((item) => item.name.replace(/\d/g, "x$&"));
  return new Set(names.sort()).size;
}

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  let total = 0;
  for (let i = 0; i < Number(line); i++) total += handle(render(2000));
  console.log(total);
});
