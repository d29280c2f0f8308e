"""The manual matches the code."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_command_line_page_is_current():
    assert (ROOT / "docs/cli.md").read_text() == runpy.run_path(ROOT / "docs/make_cli.py")["page"]()


def test_the_recipe_reference_is_current():
    expected = runpy.run_path(ROOT / "docs/make_recipes.py")["build_page"]()
    assert (ROOT / "docs/recipes.md").read_text() == expected


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/models.md", "docs/rlnet.md"])
def test_the_python_samples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    samples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert samples
    exec("\n".join(samples), {})
