import re
from pathlib import Path

from conftest import weights_or_skip, write_classes

from tellapart.search.options import DEFAULT_BACKBONE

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


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
