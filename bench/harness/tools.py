"""Peers and profilers, installed apart from the project's own environment."""

import shutil
import subprocess
import sys
from pathlib import Path

from bench.harness import ROOT, WORK, BenchError

_VENV = WORK / "venv"
_NPM = WORK / "npm"
_CONDA = WORK / "conda"


def install_python(*requirements: str) -> None:
    """Install from PyPI, for the same Python that runs Reveil."""
    _run("uv", "venv", "--allow-existing", "--python", sys.executable, _VENV)
    _run("uv", "pip", "install", "--compile-bytecode", "--python", _VENV, *requirements)


def program(name: str) -> Path:
    """A program that `install_python` brought."""
    return _VENV / "bin" / name


def install_npm(requirement: str) -> None:
    """Install from npm with no install scripts, since some report each install to their makers."""
    _NPM.mkdir(parents=True, exist_ok=True)
    flags = ("--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
    _run("npm", "install", "--prefix", _NPM, *flags, requirement)


def npm_file(pattern: str) -> Path:
    """A file that `install_npm` brought."""
    for path in (_NPM / "node_modules").glob(pattern):
        return path
    raise BenchError(f"npm installed no {pattern} for this platform")


def install_conda(package: str, version: str) -> None:
    """Install from conda-forge, in a folder of its own."""
    script = ROOT / "scripts/conda_install.py"
    if not any((_CONDA / package).glob(f"conda-meta/{package}-{version}-*.json")):
        _run("uv", "run", "--script", script, f"{package}=={version}", _CONDA / package)


def conda_program(package: str, name: str) -> Path:
    """A program that `install_conda` brought."""
    return _CONDA / package / "bin" / name


def _run(name: str, *arguments: str | Path) -> None:
    if not shutil.which(name):
        raise BenchError(f"there is no `{name}`; install it, or use --only to leave the peers out")
    done = subprocess.run([name, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise BenchError(
            f"`{name} {arguments[0]}` ended with {done.returncode}:\n{done.stderr.strip()}"
        )
