from agents import Agent, Runner, ShellTool
from sbx_sandbox import aio
from sbx_sandbox.openai_agents import SbxShell

# The sandbox ends with this process.
shell = ShellTool(executor=SbxShell(aio.Sandbox()))
agent = Agent("coder", model="gpt-5.1", tools=[shell])
print(Runner.run_sync(agent, "Fix the failing test.").final_output)
