"""Inspect's conformance suite."""

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *
from sbx_sandbox.inspect_ai import SbxEnvironment

pytestmark = pytest.mark.anyio

AS_ANOTHER_USER = ["test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"]


@pytest.fixture
async def sandbox_env(request):
    if request.node.originalname in AS_ANOTHER_USER:
        reason = "the protection `syscalls` gives no new privileges, so a run cannot switch user"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=SandboxUserUnsupportedError))
    environment = SbxEnvironment()
    yield environment
    await environment.close()
