"""The `fanpost` command and the private local stack.

Importing this package pins its sibling packages to the folder that holds it. They have common names, so a package on
PYTHONPATH or in the working directory would otherwise be imported in their place.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_SIBLINGS = frozenset({"ingest", "notifier", "shared", "splitter", "sql"})


class _SiblingFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(Path(__file__).parents[1])]) if name in _SIBLINGS else None


sys.meta_path.insert(0, _SiblingFinder())
