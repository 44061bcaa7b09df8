// What a call through the TypeScript library costs, beside the command line. See docs/performance.md.

import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { findBinary, run } from "sbx-sandbox";

const ways = {
  "command line": () => promisify(execFile)(findBinary(), ["run", "--json", "--", "true"]),
  library: () => run(["true"]),
};
const times = { "command line": [], library: [] };
for (let round = 0; round < 300; round++) {
  for (const [name, call] of Object.entries(ways)) {
    const start = performance.now();
    await call();
    times[name].push(performance.now() - start);
  }
}
for (const [name, taken] of Object.entries(times)) {
  console.log(`${name}: ${taken.sort((a, b) => a - b)[150].toFixed(2)} ms`);
}
