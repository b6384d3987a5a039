"""Runs a role as the `fanpost` command does, but with other timings. The arguments are its name and a JSON object."""

import json
import sys
from importlib import import_module

from fanpost.local.discovery import find_settings
from shared.timing import Timing


def main():
    name, timing = sys.argv[1:]
    import_module(f"{name}.main").main(find_settings(None, "database_url", "amqp_url"), Timing(**json.loads(timing)))


if __name__ == "__main__":
    main()
