// The TypeScript library. test_packages.py runs this in a scratch project.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { check, run, Sandbox, SbxError, shell, undo } from "sbx-sandbox";
import { SbxShell } from "sbx-sandbox/openai-agents";

const ASKED = "touch asked; git gc --prune=now";

/** A process that leaves its session and ignores SIGTERM. */
function sleeper() {
  const marker = randomUUID();
  const has = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "latin1").split("\0").includes(marker);
    } catch {
      return false;
    }
  };
  const script = `setsid sh -c 'trap "" TERM; sleep 600; :' ${marker} > /dev/null 2>&1 &`;
  return { script, isAlive: () => readdirSync("/proc").some(has) };
}

async function until(condition) {
  for (const end = Date.now() + 60_000; !condition(); await setTimeout(10)) {
    assert.ok(Date.now() < end, "gave up waiting");
  }
}

test("a run is confined and reported", async () => {
  const report = await shell("cat .env ../outside", { noGate: true });
  assert.deepEqual([report.exit_code, report.sandbox.masked], [1, [".env"]]);
  assert.equal(report.sandbox.backend, process.env.SBX_BACKEND);
  assert.doesNotMatch(report.stdout.text, /canary|outside/);
  const allowed = await shell("cat .env ../outside", {
    noGate: true,
    unmask: ".env",
    read: ["../outside"],
  });
  assert.match(allowed.stdout.text, /canary\noutside/);
  assert.equal((await run(["sleep", "600"], { timeout: 0.1 })).status, "timed_out");
  assert.equal((await run(["no-such-program"])).exit_code, 127);
  assert.equal((await check(ASKED)).decision, "ask");
});

test("text stays text", async () => {
  const words = ["--net=host", "a b\n$(c) 'd'", "", "\u2028é"];
  assert.equal((await run(["printf", "%s|", ...words])).stdout.text, `${words.join("|")}|`);
});

test("a bad option is a clear error", async () => {
  for (const [options, message] of [
    [{ allow_host: "a.example" }, /no option `allow_host`.*allowHost/],
    [{ noGate: "false" }, /true or false/],
    [{ env: ["A=b"] }, /map names to values/],
    [{ read: "a\0--net=host" }, /NUL/],
    [{ stdin: 5 }, /`stdin` must/],
    [{ timeout: "soon" }, /SbxError.*--timeout/],
    [{ read: "missing" }, /SbxError.*missing/],
  ]) {
    await assert.rejects(run(["touch", "ran"], options), message);
  }
  await assert.rejects(run("ls -l"), /`shell` takes a script/);
  assert.ok(!existsSync("ran"));
});

test("input and output flow while the command runs", async () => {
  const [stdin, seen] = [new PassThrough(), []];
  const onOutput = (stream, data) => {
    seen.push(`${stream} ${data}`);
    if (stream === "stdout") stdin.write("pong\n");
  };
  await shell("echo ping; head -n 1 >&2", { stdin, onOutput });
  assert.deepEqual(seen, ["stdout ping\n", "stderr pong\n"]);

  let bytes = 0;
  const slowly = (_, data) => setTimeout(1).then(() => (bytes += data.length));
  await run(["cat"], { stdin: new Uint8Array(3 << 20), onOutput: slowly });
  assert.equal(bytes, 3 << 20);
  assert.equal((await run(["true"], { stdin: new Uint8Array(3 << 20) })).exit_code, 0);
});

test("only a plain yes approves", async () => {
  for (const answer of [false, "no", 1, true]) {
    await shell(ASKED, { onAsk: async ({ subject }) => subject === ASKED && answer });
    assert.equal(existsSync("asked"), answer === true);
  }
  rmSync("asked");
  await assert.rejects(shell(ASKED, { onAsk: () => Promise.reject(new Error("away")) }), /away/);
  assert.ok(!existsSync("asked"));
});

test("an abort kills the tree", async () => {
  const box = await Sandbox.open();
  for (const start of [shell, box.shell.bind(box), box.agentShell.bind(box)]) {
    const [{ script, isAlive }, controller] = [sleeper(), new AbortController()];
    const running = start(`${script} wait`, { signal: controller.signal });
    await until(isAlive);
    controller.abort();
    await assert.rejects(running, { name: "AbortError" });
    assert.ok(!isAlive());
  }
  const { script, isAlive } = sleeper();
  const rejected = assert.rejects(box.shell(`${script} wait`), /closed/);
  await until(isAlive);
  await box.close();
  await rejected;
  assert.ok(!isAlive());
});

test("the caller's death kills the tree", async () => {
  for (const call of ["sbx.shell(`${script} wait`)", "(await sbx.Sandbox.open()).shell(script)"]) {
    const { script, isAlive } = sleeper();
    const program = `import * as sbx from "${import.meta.resolve("sbx-sandbox")}";
      const script = process.argv[1]; await ${call}; setInterval(() => {}, 1000);`;
    const caller = spawn(process.execPath, ["--input-type=module", "-e", program, script]);
    await until(isAlive);
    caller.kill("SIGKILL");
    await until(() => !isAlive());
  }
});

test("a kept sandbox has state, file tools and undo", async () => {
  const box = await Sandbox.open({ undoable: true });
  await box.shell("mkdir sub; cd sub; export A=a; echo b > $TMPDIR/b");
  const report = await box.shell("pwd; echo $A$(cat $TMPDIR/b)$C", { env: { C: "c" } });
  assert.equal(report.stdout.text, `${box.root}/sub\nabc\n`);
  await box.writeFile("Makefile", "test:\n\t@echo failed\n");
  await box.editFile("Makefile", [{ old: "failed", new: "passed" }]);
  assert.equal((await box.runTests()).stdout.text, "passed\n");
  await box.undo();
  assert.equal((await box.readFile("Makefile", { offset: 1 })).text, "\t@echo failed\n");
  assert.ok((await box.listFiles()).entries.includes("sub/"));
  assert.ok((await box.readFile(".env")).masked);
  await assert.rejects(box.readFile("../outside"), SbxError);
  await box.close();
  await assert.rejects(box.run(["true"]), /closed/);

  writeFileSync("file", "old");
  await undo((await run(["rm", "file"], { undoable: true })).changes.id);
  assert.equal(readFileSync("file", "utf8"), "old");
});

test("the shell tool reports each ending", async () => {
  const box = await Sandbox.open();
  const commands = ["exit 3", ASKED, "sleep 600", "touch late"];
  const { output } = await new SbxShell(box).run({ commands, timeoutMs: 2000 });
  assert.deepEqual(
    output.map(({ outcome }) => outcome.exitCode ?? outcome.type),
    [3, 126, "timeout"],
  );
  assert.match(output[1].stderr, /^sbx: refused/);
  await box.close();
});
