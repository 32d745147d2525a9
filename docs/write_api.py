"""Write the API reference from the docstrings: python docs/write_api.py docs/api.md"""

import inspect
import re
import sys
from pathlib import Path

import tellapart

INTRODUCTION = """# API reference

Every public name, with its parameters and what it does. `help(name)` adds each parameter's meaning,
and [Python](python.md) shows them at work. `docs/write_api.py` writes this page.
"""
WITH_METHODS = (tellapart.ImageClassifier, tellapart.Model, tellapart.Images)
FETCHED_NOT_MADE = (tellapart.Model, tellapart.TellapartError)


def entry(name, thing, indent=""):
    listed = ""
    if callable(thing) and thing not in FETCHED_NOT_MADE:
        signature = inspect.signature(thing)
        bare = [
            one.replace(annotation=one.empty)
            for one in signature.parameters.values()
            if one.name not in ("self", "cls")
        ]
        listed = re.sub("<.*?>", "...", str(inspect.Signature(bare)))
    summary = inspect.getdoc(thing).partition("\n\n")[0].replace("\n", " ").replace("``", "`")
    return f"{indent}- `{name}{listed}`\\\n{indent}  {summary}"


def section(package):
    yield f"\n## `{package.__name__}`\n"
    for name, thing in ((name, getattr(package, name)) for name in sorted(package.__all__)):
        if callable(thing):
            yield entry(name, thing)
            for own, member in vars(thing).items() if thing in WITH_METHODS else ():
                if inspect.isfunction(member) and member.__doc__ and re.match("[a-z]", own):
                    yield entry(own, member, "  ")


def page():
    members = [getattr(tellapart, name) for name in sorted(tellapart.__all__)]
    packages = [tellapart, *filter(inspect.ismodule, members)]
    return INTRODUCTION + "\n".join(line for one in packages for line in section(one)) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
