"""Print the lowest version that pyproject.toml allows of each dependency, as pip constraints."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = (group for name, group in project["optional-dependencies"].items() if name != "dev")
    for group in (project["dependencies"], *extras):
        for requirement in group:
            match = re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)
            if match is None:
                raise SystemExit(f"{requirement} must state its lowest version, as name>=version")
            print(f"{match[1]}=={match[2]}")
