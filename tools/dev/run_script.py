"""Runs a script with Surefoot on: run_script.py SCRIPT ARG..."""

import runpy
import sys
from pathlib import Path

import surefoot

if __name__ == "__main__":
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    surefoot.enable()
    runpy.run_path(sys.argv[0], run_name="__main__")
