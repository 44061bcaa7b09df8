"""pydantic-ai's conformance suite."""

import shutil

import pytest
from pydantic_ai.workspaces import WorkspaceRef
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from sbx_sandbox.pydantic_ai import SbxWorkspace


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    async def attach_backend(self, root):
        made = []
        yield lambda ref: made.append(SbxWorkspace(ref, root=root)) or made[-1]
        root.mkdir(exist_ok=True)
        for workspace in made:
            await workspace.close()

    @pytest.fixture
    def fresh_backend(self, attach_backend):
        return lambda: attach_backend(None)

    @pytest.fixture
    def backend(self, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def destroy_environment(self, root):
        async def destroy(_):
            shutil.rmtree(root)

        return destroy


def test_a_ref_cannot_name_another_session():
    with pytest.raises(ValueError, match="does not name"):
        SbxWorkspace(WorkspaceRef(provider="sbx", id="work"))
