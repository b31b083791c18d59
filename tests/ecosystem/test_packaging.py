"""What a program that merely has whoknows installed can count on."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / "examples" / "plugin"
PROGRAM = """
import logging, sys
from whoknows import Team
from whoknows_testing import NoEncoder

def broken(prompt):
    raise RuntimeError("The model is down")

members = {"billing": "Invoices", "dev": "Python"}
team = Team(members, selector=broken, fallback="best_bid", plugins=[NoEncoder()])
print(team.route([{"role": "user", "content": "Invoices"}]))
logging.basicConfig(stream=sys.stdout)
team.route([{"role": "user", "content": "Python"}])
"""


def run(**variables):
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)


def test_nothing_is_logged_until_the_program_asks():
    outcome = run()
    assert (outcome.stderr, outcome.stdout.count("WARNING:whoknows:")) == ("", 1)


def test_the_example_plugin_loads_by_its_entry_point():
    """With the metadata that an installer would write. `make installs` uses a real one."""
    project = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]
    (metadata := Path("example-1.0.dist-info")).mkdir()
    (metadata / "METADATA").write_text(f"Name: {project['name']}\n")
    entries = (f"{name} = {module}" for name, module in project["entry-points"]["whoknows"].items())
    (metadata / "entry_points.txt").write_text("\n".join(["[whoknows]", *entries]))
    shown = run(PYTHONPATH=str(PLUGIN), ON_LEAVE="billing").stdout
    assert shown.startswith("dev") and "billing  vetoed by whoknows_on_leave: on leave" in shown


def test_every_package_is_marked_as_typed():
    packages = [path.parent for path in ROOT.glob("*/whoknows*/__init__.py")]
    assert packages and all((package / "py.typed").exists() for package in packages)


def test_an_adapter_for_an_sdk_that_is_not_installed_names_its_extra():
    for package, extra in {"whoknows_openai_agents": "[openai-agents]", "whoknows_adk": "[adk]"}.items():
        error = subprocess.run(
            [sys.executable, "-c", f"import {package}"], capture_output=True, text=True
        ).stderr
        assert extra in error.splitlines()[-1]
