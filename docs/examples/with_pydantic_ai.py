from pydantic_ai import Agent, RunContext
from sbx_sandbox.pydantic_ai import SbxWorkspace


async def shell(context: RunContext[None], command: str) -> str:
    return str(await context.workspace.run(command, shell=True, timeout=120))


agent = Agent("openai:gpt-5.1", tools=[shell])
print(agent.run_sync("Fix the failing test.", workspace=SbxWorkspace()).output)
