import type { Report } from "./report.js";

/** sbx could not do its job, or refused a file tool. A command that fails is no such error. */
export class SbxError extends Error {
  override readonly name = "SbxError";

  /** @param report The report, if sbx has made one. */
  constructor(
    message: string,
    readonly report?: Report,
  ) {
    super(message);
  }
}
