import ast
import inspect
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import fl_al
from fl_al.config import KEYS, Config, read
from fl_al.privacy.plan import plan

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("package", ["fl_al", "clients", "strategies"])
def test_no_package_imports_either_app(package):
    """The apps import their own modules relatively, so even their own names are absent."""
    imported = set()
    for file in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0] if node.level == 0 else node.level)
    assert not imported & {
        "clients",
        "strategies",
        "fl_al_clients",
        "fl_al_strategies",
        2,
        "pickle",
    }


def test_flower_knows_every_key_with_its_default():
    declared = PROJECT["tool"]["flwr"]["app"]["config"]
    assert declared == {"out": "", "resume": ""} | Config().model_dump()


@pytest.mark.parametrize("name", fl_al.__all__)
def test_a_notebook_can_show_every_public_signature(name):
    public = getattr(fl_al, name)
    if not (isinstance(public, type) and issubclass(public, Exception)):
        assert inspect.signature(public).parameters


def test_every_package_is_shipped():
    found = {".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("fl_al/**/__init__.py")}
    assert found <= set(PROJECT["tool"]["setuptools"]["packages"])


def test_the_reference_gives_every_key_as_the_model_defines_it():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for key, field in KEYS.items():
        assert f"| `{key}` |" in reference
        assert field.description in reference


@pytest.mark.parametrize("file", sorted(ROOT.glob("configs/*.toml")), ids=lambda file: file.stem)
def test_every_shipped_config_is_within_its_budget(file):
    assert plan(read(file, {}))


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--set", "rounds=0"]])
def test_help_and_bad_keys_need_no_heavy_import(arguments):
    code = (
        "import atexit, sys; from fl_al.cli import main; "
        "atexit.register(lambda: print({'torch', 'flwr', 'pandas', 'scipy'} & set(sys.modules))); "
        "main()"
    )
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.stdout.endswith("set()\n")
