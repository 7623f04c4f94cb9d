// outer calls middle, which calls spin, for so many milliseconds of CPU time.
function spin(rounds) {
  let x = rounds;
  for (let i = 0; i < rounds; i++) x = (x * 31 + i) | 0;
  return x;
}

function middle() {
  return spin(200000) + 1;
}

function outer(milliseconds) {
  const start = process.cpuUsage();
  let sum = 0;
  while (process.cpuUsage(start).user < milliseconds * 1000) sum += middle();
  return sum;
}

outer(Number(process.argv[2]));
// The profiler reads the code of the last samples a moment later.
setTimeout(() => {}, 600);
