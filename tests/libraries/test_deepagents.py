"""LangChain's conformance suite."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests
from sbx_sandbox import Sandbox
from sbx_sandbox.deepagents import SbxBackend
from support import SECRET


class TestConformance(SandboxIntegrationTests):
    @property
    def sandbox_root_dir(self):
        # The broker shares the host's /tmp, where other workers run the same tests.
        return f"/tmp/{self.marker}/"

    @pytest.fixture(scope="class")
    def sandbox(self, sbx_backend, tmp_path_factory):
        with Sandbox(root=tmp_path_factory.mktemp("project")) as sandbox:
            type(self).marker = sandbox.id
            yield SbxBackend(sandbox)

    @pytest.fixture(autouse=True)
    def sandbox_test_root(self, request, sandbox):
        return self.sandbox_path(request.node.originalname)


def test_files_move_only_as_a_command_could_move_them(root):
    secret, outside = str(root / ".env"), root.parent / "outside"
    with Sandbox() as sandbox:
        backend = SbxBackend(sandbox)
        masked, hidden = backend.download_files([secret, str(outside)])
        assert SECRET.encode() not in masked.content and hidden.error
        uploaded = backend.upload_files([(secret, b""), (str(root / "new"), b"new")])
        assert [it.error for it in uploaded] == ["permission_denied", None]
        backend.upload_files([(str(outside), b"")])
        assert backend.execute("yes").truncated
    assert SECRET in (root / ".env").read_text() and outside.read_text() == "outside\n"
