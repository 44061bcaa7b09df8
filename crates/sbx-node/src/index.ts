/** Run untrusted commands inside a Linux kernel sandbox. */

export { apply, check, discard, run, shell, undo } from "./commands.js";
export { SbxError } from "./error.js";
export type * from "./options.js";
export { findBinary } from "./process.js";
export type * from "./report.js";
export { type Edit, type Listing, type Page, Sandbox, type Written } from "./sandbox.js";
