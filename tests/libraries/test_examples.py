"""Each framework's example, unchanged, against a scripted model."""

import http.server
import json
import sys
import threading

import pytest
from support import SECRET, STAGE, host

PROBE = "grep -r . $PROJECT --include=.env; echo $((6 * 7))"


class Model(http.server.BaseHTTPRequestHandler):
    """OpenAI's Responses API. It calls the shell tool, and then repeats what that has said."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        usage = {
            "input_tokens": 1,
            "output_tokens": 1,
            "total_tokens": 2,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        item = {"id": "item", "status": "completed", **self.next_item(request)}
        reply = {"id": "reply", "object": "response", "created_at": 1, "model": request["model"]}
        reply |= {"status": "completed", "output": [item], "usage": usage, "tools": []}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def next_item(self, request):
        items = request["input"] if isinstance(request["input"], list) else []
        results = [it for it in items if it.get("type", "").endswith("call_output")]
        if results:
            text = {"type": "output_text", "text": str(results[-1]["output"]), "annotations": []}
            return {"type": "message", "role": "assistant", "content": [text]}
        for tool in request.get("tools", []):
            if tool["type"] == "shell":
                return {"type": "shell_call", "call_id": "call", "action": {"commands": [PROBE]}}
            if tool["name"] in ("execute", "shell", "bash"):
                arguments = json.dumps({next(iter(tool["parameters"]["properties"])): PROBE})
                return {
                    "type": "function_call",
                    "call_id": "call",
                    "name": tool["name"],
                    "arguments": arguments,
                }
        return {"type": "message", "role": "assistant", "content": []}


@pytest.mark.parametrize(
    "example", sorted(it.name for it in STAGE.glob("examples/with_*") if it.suffix != ".mts")
)
def test_the_models_command_is_confined(example, root, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("PROJECT", str(root))
        monkeypatch.setenv("OPENAI_API_KEY", "mock-key")
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        said = host(
            sys.executable if example.endswith(".py") else "node", STAGE / "examples" / example
        )
        server.shutdown()
    # Inspect's root is a folder of its own, from which the project cannot be seen at all.
    assert ("No such file" if "inspect" in example else "masked by sbx") in said
    assert "42" in said and SECRET not in said
    assert SECRET in host("bash", "-c", PROBE)
