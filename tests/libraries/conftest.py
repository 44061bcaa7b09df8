"""Every test runs on each backend, in a scratch project with a scratch home folder."""

import socket

import pytest
from support import SECRET


def pytest_configure():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], (
        "the frameworks dial out by themselves; use tests/libraries/run, which leaves only loopback"
    )


@pytest.fixture(scope="session", params=["namespaces", "broker"], autouse=True)
def sbx_backend(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SBX_BACKEND", request.param)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield request.param


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The current folder, which has a secret, and the file `../outside` beside it."""
    root = tmp_path / "project"
    root.mkdir()
    (root / ".env").write_text(f"KEY={SECRET}\n")
    (tmp_path / "outside").write_text("outside\n")
    monkeypatch.chdir(root)
    return root
