"""Finding and running the examples, and the code in the docs."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def examples(*, with_frameworks):
    """Those that do, or do not, import a package that `make test` lacks."""
    heavy = re.compile(r"^import (torch|duckdb|polars|tensorflow|ray)\b", re.MULTILINE)
    paths = sorted(ROOT.glob("examples/*.py"))
    return [path for path in paths if bool(heavy.search(path.read_text())) == with_frameworks]


def run_python(*arguments, cwd):
    """What the program prints, once it has succeeded."""
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def code_in(page):
    """A page's Python blocks as one program. A block marked `python no-test` is left out."""
    return "\n".join(re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S))
