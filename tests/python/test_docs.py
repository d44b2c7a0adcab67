"""Every example in the docs runs as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def folder(tmp_path):
    """A stand-in for the repository's root, so that examples leave nothing in the real one."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "target").mkdir()
    return tmp_path


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, folder):
    code = "\n".join(blocks(page, "python"))
    if "import torch" in code:
        pytest.importorskip("torch")
    typed = re.findall(r"^\$ ((?:.*\\\n)*.*)", "".join(blocks(page, "console")), re.M)
    shell = ['stepsize() { "$PYTHON" -m stepsize "$@"; }', *typed]
    (folder / "example.py").write_text(code, encoding="utf-8")
    for command in (["bash", "-ec", "\n".join(shell)], [sys.executable, "example.py"]):
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"PYTHON": sys.executable}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "ARCHITECTURE.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
