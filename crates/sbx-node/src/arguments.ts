/** Checking options, and turning them into the arguments of sbx. */

import { SHAPES } from "./flags.js";

type Shape = "switch" | "scalar" | "list" | "variables" | "function" | "other";
export type Shapes = Readonly<Record<string, Shape>>;

export const PLACE: Shapes = { root: "scalar", cwd: "scalar", profile: "scalar" };
export const POLICY: Shapes = { ...PLACE, ...SHAPES };
export const SWAP: Shapes = { ...POLICY, force: "switch" };
export const SANDBOX: Shapes = {
  ...POLICY,
  noGate: "switch",
  yes: "switch",
  onAsk: "function",
  session: "scalar",
  maxSteps: "scalar",
  maxSeconds: "scalar",
  maxCost: "scalar",
  cost: "scalar",
};
const STREAMS: Shapes = {
  signal: "other",
  stdin: "other",
  onOutput: "function",
  explain: "switch",
};
export const RUN: Shapes = { ...SANDBOX, ...STREAMS, preview: "switch" };
export const CALL: Shapes = {
  ...STREAMS,
  cwd: "scalar",
  env: "variables",
  timeout: "scalar",
  noGate: "switch",
};
export const TOOL: Shapes = { signal: "other", timeoutSeconds: "other" };

/** Throws a TypeError for an option that `shapes` lacks. */
export function checkNames(options: object, shapes: Shapes): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw new TypeError("the options must be an object, as in { root: '/src/app' }");
  }
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(shapes, name));
  if (unknown !== undefined) {
    const known = Object.keys(shapes).join(", ");
    throw new TypeError(`there is no option \`${unknown}\` here; use one of ${known}`);
  }
}

/** The flags for `options`. Each is one word with its value, which so cannot pass for another. */
export function flags(options: object, shapes: Shapes): string[] {
  checkNames(options, shapes);
  return Object.entries(options).flatMap(([name, value]: [string, unknown]) => {
    const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    const shape = shapes[name];
    if (value === undefined || shape === "other") return [];
    if (shape === "function") {
      if (typeof value !== "function") throw new TypeError(`\`${name}\` must be a function`);
      return [];
    }
    if (shape === "switch") {
      if (typeof value !== "boolean") throw new TypeError(`\`${name}\` must be true or false`);
      return value ? [flag] : [];
    }
    if (shape === "variables") {
      return variables(value).map(([key, it]) => `${flag}=${key}${it === null ? "" : `=${it}`}`);
    }
    const values: unknown[] = shape === "list" && Array.isArray(value) ? value : [value];
    return values.map((it) => `${flag}=${word(name, it)}`);
  });
}

/** The names and values in `env`. */
export function variables(env: unknown): [string, string | null][] {
  if (typeof env !== "object" || env === null || Symbol.iterator in env) {
    throw new TypeError("`env` must map names to values, as in { CI: '1' }");
  }
  return Object.entries(env).map(([name, value]) => {
    if (!name || name.includes("=")) {
      throw new TypeError(`\`env\` has ${JSON.stringify(name)}, which cannot name a variable`);
    }
    return [word("env", name), value === null ? null : word("env", value)];
  });
}

/** The value of the option `name` as an argument. */
export function word(name: string, value: unknown): string {
  if (typeof value !== "string" && typeof value !== "number") {
    const kind = value === null ? "null" : typeof value;
    throw new TypeError(`\`${name}\` takes text or a number, not ${kind}`);
  }
  if (String(value).includes("\0")) {
    throw new TypeError(`\`${name}\` holds a NUL character, which no argument can`);
  }
  return String(value);
}

/** The arguments that name a program and its arguments. */
export function program(argv: readonly string[]): string[] {
  if (!Array.isArray(argv) || argv.length === 0) {
    throw new TypeError("`argv` must be a list, as in ['ls', '-l']; `shell` takes a script");
  }
  return ["--", ...argv.map((it) => word("argv", it))];
}

/** The arguments that name a script. */
export function script(text: string): string[] {
  if (typeof text !== "string")
    throw new TypeError("a script must be a string; `run` takes a list");
  return ["-c", word("script", text)];
}
