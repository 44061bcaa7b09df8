"""Finding the program."""

import functools
import os

from ._errors import SbxError


def find_binary() -> str:
    """The path of the program: `$SBX_BINARY`, or else the one that came with this package.

    `PATH` is never searched, since other products have a command of the same name.
    """
    return os.path.abspath(os.environ.get("SBX_BINARY") or _bundled())


@functools.cache
def _bundled() -> str:
    from importlib.metadata import distributions

    site = os.path.dirname(os.path.dirname(__file__))
    for package in distributions(name="sbx-sandbox", path=[site]):
        for file in package.files or []:
            # `pip install --target` moves the scripts after it has recorded their place.
            places = [os.path.join(site, "bin", "sbx"), str(file.locate())]
            if file.name == "sbx" and (found := next(filter(os.path.isfile, places), None)):
                return found
    raise SbxError("this copy of sbx_sandbox has no program; install its wheel, or set SBX_BINARY")
