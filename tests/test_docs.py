import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer
from conftest import weights_or_skip, write_classes
from PIL import Image

from tellapart.cli.main import app
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.search.method import Method

ROOT = Path(__file__).parents[1]


def test_the_python_examples_run(tmp_path, monkeypatch):
    weights_or_skip(DEFAULT_BACKBONE)
    write_classes(tmp_path / "photos/train", {"zero": 0, "one": 1})
    write_classes(tmp_path / "photos/test", {"zero": 0, "one": 1}, 2, start=6)
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/python.md").read_text(encoding="utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["model"].predict(names["test"].images).tolist() == names["test"].labels


@pytest.mark.parametrize(
    "page", ["methods", "classifiers", "features", "coding", "networks", "evaluation"]
)
def test_the_estimators_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert capsys.readouterr().out


def test_every_command_that_is_shown_is_understood():
    commands, seen = typer.main.get_command(app).commands, set()
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        blocks = "".join(
            re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        )
        for line in re.findall(r"^tellapart (.*?)(?: > .*)?$", blocks, re.MULTILINE):
            name, *arguments = shlex.split(line, comments=True)
            given = commands[name].make_context(name, arguments).params
            for method in (name == "train" and given["method"]) or ():
                Method.of(method)
            seen.add(name)
    assert {"train", "predict", "export"} <= seen


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_each_example_draws_its_picture(script, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr("sys.argv", [script.name, str(tmp_path / "out.png")])
    runpy.run_path(str(script))
    assert np.asarray(Image.open(tmp_path / "out.png").convert("L")).std() > 10


def test_the_api_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs/write_api.py"))["page"]()
    assert written == (ROOT / "docs/api.md").read_text(encoding="utf-8")
