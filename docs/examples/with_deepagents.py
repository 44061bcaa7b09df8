from deepagents import create_deep_agent
from sbx_sandbox import Sandbox
from sbx_sandbox.deepagents import SbxBackend

with Sandbox() as sandbox:
    agent = create_deep_agent("openai:gpt-5.1", backend=SbxBackend(sandbox))
    result = agent.invoke({"messages": [{"role": "user", "content": "Fix the failing test."}]})
    print(result["messages"][-1].text)
