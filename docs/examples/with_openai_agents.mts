import { Agent, run, shellTool } from "@openai/agents";
import { Sandbox } from "sbx-sandbox";
import { SbxShell } from "sbx-sandbox/openai-agents";

const sandbox = await Sandbox.open();
const tools = [shellTool({ shell: new SbxShell(sandbox) })];
const agent = new Agent({ name: "coder", model: "gpt-5.1", tools });
console.log((await run(agent, "Fix the failing test.")).finalOutput);
await sandbox.close();
