"""LangChain's conformance suite."""

import deepagents
import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests
from sbx_sandbox import Sandbox
from sbx_sandbox.deepagents import SbxBackend
from support import SECRET

pytestmark = pytest.mark.anyio

# The suite describes deepagents 0.6, with which `run` runs all of it. In 0.7, `BaseSandbox` itself
# overwrites files, and its glob gives absolute paths and no folders.
CHANGED_IN_07 = [
    "test_write_existing_file_fails",
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_with_directories",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_question_mark",
]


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
        if request.node.originalname in CHANGED_IN_07 and deepagents.__version__[:4] != "0.6.":
            pytest.skip("deepagents 0.7 contradicts this test, whatever the backend")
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


def test_a_notice_does_not_spoil_a_file_tool(root, caplog):
    (root / "file").write_text("text")
    with Sandbox(undoable=True, backend="namespaces") as sandbox:
        assert SbxBackend(sandbox).read(str(root / "file")).error is None
    assert "uses the broker" in caplog.text
