"""The code in the guide to the libraries prints what its comments say."""

import re
import sys

import pytest
from support import STAGE, host

BLOCKS = re.findall(r"```(python|ts)\n(.*?)```", (STAGE / "libraries.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(("language", "code"), BLOCKS, ids=[language for language, _ in BLOCKS])
def test_a_block_prints_what_it_says(language, code, root):
    (root.parent / "node_modules").symlink_to(STAGE / "node_modules")
    runner = (
        [sys.executable, "-c"] if language == "python" else ["node", "--input-type=module", "-e"]
    )
    shown = re.findall(r" (?:#|//) (.*)", code)
    assert shown and host(*runner, code).splitlines() == shown
