"""Lets commands find a running `fanpost up` of the same user. A setting in the environment always wins."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fanpost.local import data_directory
from fanpost.local.files import read_record, write_record
from shared.settings import Settings, SetupError, describes_service, load_settings, settings_in_files

RECORD = "stack.json"


@dataclass(frozen=True)
class RunningStack:
    directory: Path
    url: str
    key: str = field(repr=False)
    # The settings that the stack's roles were started with, so that a replica added by hand gets the same ones.
    settings: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class Api:
    url: str
    key: str = field(repr=False)


def announce(stack: RunningStack, *, listed: bool) -> None:
    write_record(stack.directory / RECORD, {"url": stack.url, "key": stack.key, "settings": stack.settings})
    if listed:
        with suppress(OSError):  # Without a writable home, --data-dir still finds the stack.
            _listing().mkdir(mode=0o700, parents=True, exist_ok=True)
            _link(stack.directory).unlink(missing_ok=True)
            _link(stack.directory).symlink_to(stack.directory)


def withdraw(directory: Path) -> None:
    (directory / RECORD).unlink(missing_ok=True)
    with suppress(OSError):
        _link(directory).unlink()


def find_stack(data_dir: Path | None, fits: Callable[[RunningStack], bool] = lambda _: True) -> RunningStack | None:
    """Returns the stack in `data_dir` if that is given, or else the default directory's, or else the only one."""
    if data_dir:
        stack = _running_in(data_dir)
        return stack if stack and fits(stack) else None
    if stack := find_stack(data_directory.default(), fits):
        return stack
    links = sorted(_listing().glob("*")) if os.access(_listing(), os.R_OK) else []
    stacks = [stack for link in links if (stack := find_stack(link.resolve(), fits))]
    if len(stacks) > 1:
        choices = " or ".join(str(stack.directory) for stack in stacks)
        raise SetupError(f"Several stacks are running: pass --data-dir with {choices}.")
    return stacks[0] if stacks else None


def find_settings(data_dir: Path | None, *required: Literal["database_url", "amqp_url"]) -> Settings:
    """Returns the environment's settings, completed from a running stack if a required URL is missing."""
    settings = load_settings()
    if all(getattr(settings, name) for name in required):
        return _with_own_key(settings, data_dir)
    if stack := find_stack(data_dir, _shares_our_services):
        given = settings_in_environment()
        return load_settings(**{name: value for name, value in stack.settings.items() if name not in given})
    if data_dir and not settings.database_url and not settings.amqp_url:
        raise SetupError(f"No stack is running in {data_dir}: start `fanpost up` there, or wait until it is ready.")
    settings.require(*required)
    return settings


def _with_own_key(settings: Settings, data_dir: Path | None) -> Settings:
    """A role that is given only the URLs of a running stack's services finds that stack's encryption key."""
    if settings.encryption_key or settings.key_dir:
        return settings
    stack = find_stack(data_dir, lambda stack: stack.settings.get("database_url") == settings.database_url)
    key_dir = stack and stack.settings.get("key_dir")
    return settings.model_copy(update={"key_dir": Path(key_dir)}) if key_dir else settings


def find_key(data_dir: Path | None) -> str:
    settings = load_settings()
    if settings.api_key:
        return settings.api_key[0]
    if stack := find_stack(data_dir, _shares_our_services):
        return stack.key
    return _stored_key(find_settings(data_dir, "database_url"))


def find_api(data_dir: Path | None) -> Api:
    """Returns the server that client commands call. A discovered key is sent only to the server that it belongs to."""
    settings, url = load_settings(), url_in_environment()
    key = settings.api_key[0] if settings.api_key else ""
    if url and key:
        return Api(url, key)
    if url:
        if stack := find_stack(data_dir, lambda stack: stack.url == url.replace("//localhost:", "//127.0.0.1:")):
            return Api(stack.url, stack.key)
        raise SetupError("FANPOST_URL is set, so set FANPOST_API_KEY too: `fanpost key` on that server prints it.")
    if stack := find_stack(data_dir, _shares_our_services):
        return Api(stack.url, key or stack.key)
    if not key and not settings.database_url:
        where = f" in {data_dir}" if data_dir else ""
        raise SetupError(f"No stack is running{where}: start `fanpost up`, or set FANPOST_URL and FANPOST_API_KEY.")
    return Api(local_url(settings), key or _stored_key(settings))


def local_url(settings: Settings) -> str:
    """Returns the URL at which this machine reaches ingest, whatever the public URL is."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def url_in_environment() -> str:
    return os.environ.get("FANPOST_URL", "").strip().rstrip("/")


def settings_in_environment() -> dict[str, str]:
    variables = {name: f"FANPOST_{name.upper()}" for name in Settings.model_fields}
    return settings_in_files() | {
        name: value
        for name, variable in variables.items()
        if (value := os.environ.get(variable)) and not describes_service(variable, value)
    }


def _shares_our_services(stack: RunningStack) -> bool:
    """Whether the stack uses the services that the settings name. Mixing two deployments' would strand work in both."""
    given = settings_in_environment()
    return all(given[name].strip() == stack.settings[name] for name in ("database_url", "amqp_url") if name in given)


def _stored_key(settings: Settings) -> str:
    import asyncio

    from shared.runtime.database_setup import admin_key  # Slow to import, and not needed beside a running stack.

    with redirect_stdout(sys.stderr):  # Scripts read the key from stdout, so log lines must go elsewhere.
        return asyncio.run(admin_key(settings))


def _running_in(directory: Path) -> RunningStack | None:
    record = read_record(directory / RECORD) if data_directory.is_locked(directory) else None
    return RunningStack(directory, **record) if record else None


def _listing() -> Path:
    return data_directory.xdg_folder("XDG_STATE_HOME", ".local/state") / "running"


def _link(directory: Path) -> Path:
    return _listing() / hashlib.sha256(os.fsencode(directory)).hexdigest()[:16]
