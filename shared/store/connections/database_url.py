"""Reads FANPOST_DATABASE_URL as libpq does. asyncpg would send each option that it does not know to the server."""

from __future__ import annotations

import os
import re
import shlex
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus, urlencode

from shared.settings import SetupError

CONNECT_TIMEOUT_S = 3
_KEEPALIVE_S = 30

_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<login>[^/@]*(?:@[^/?@]*)*)@)?(?P<hosts>[^/?]*)(?P<path>/[^?]*)?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_HOST = re.compile(r"(?:\[[\w:.%]+\]|[\w.%~-]*)(?::(?P<port>[0-9]{0,5}))?")
_SHAPE = (
    "it must look like postgresql://user:password@host:5432/database, "
    "with / ? @ % in a password written as %2F %3F %40 %25"
)
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_OWN_ROOT = "~/.postgresql/root.crt"
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_READ_BY_ASYNCPG = (
    *("host", "port", "dbname", "database", "user", "password", "passfile", "service", "krbsrvname", "gsslib"),
    *("sslmode", *_FILES, "sslpassword", "sslnegotiation", "ssl_min_protocol_version", "ssl_max_protocol_version"),
    "target_session_attrs",
)
_CHOICES = {
    "sslmode": (*_SSL_MODES, "no-verify"),
    "ssl": ("true", "1", "require"),
    "sslaccept": ("strict", "accept_invalid_certs"),
    "channel_binding": ("disable", "prefer", "require"),
    "target_session_attrs": ("any", "read-write", "primary"),
    "pgbouncer": ("true", "false"),
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "sslcompression": ("0",),
    "sslsni": ("1",),
    "sslcertmode": ("allow",),
    "load_balance_hosts": ("disable",),
    "client_encoding": ("utf8", "utf-8", "unicode", "auto"),
}
"""The values that Fanpost can honour."""
_UNSUPPORTED = (
    *("hostaddr", "require_auth", "requirepeer", "requiressl", "sslcrldir", "sslidentity", "sslkeylogfile"),
    *("replication", "min_protocol_version", "max_protocol_version"),
)
_WITHOUT_EFFECT = (
    # Each statement's deadline finds a dead connection within seconds.
    *("keepalives", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    "fallback_application_name",
    # These address Prisma, node-postgres or a host's own statistics.
    *("connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size", "uselibpqcompat"),
    *("supa", "workaround"),
)
_FROM_ENVIRONMENT = {"sslmode": "PGSSLMODE", "sslrootcert": "PGSSLROOTCERT", "channel_binding": "PGCHANNELBINDING"}


class InvalidDatabaseUrl(SetupError):
    def __init__(self, cause: str) -> None:
        """`cause` must quote no value, since any part of a malformed URL may be a part of its password."""
        super().__init__(f"FANPOST_DATABASE_URL is invalid: {cause}.")


@dataclass(frozen=True, slots=True)
class DatabaseUrl:
    dsns: tuple[str, ...] = field(repr=False)
    """A URL for each host, with only the options that asyncpg reads."""
    connect_timeout_s: int
    """For each host."""
    keepalive_s: int
    application_name: str
    names_pooler: bool
    asks_for_channel_binding: bool
    search_path: str
    settings: dict[str, str]
    """The server's other settings that the URL gives."""
    routing: str
    """The part of `options` that addresses a proxy, such as Neon's `endpoint=…`."""


def read_database_url(url: str) -> DatabaseUrl:
    parts = _URL.fullmatch(url)
    if not parts or (parts["login"] is None and "@" in (parts["path"] or "")):
        raise InvalidDatabaseUrl(_SHAPE)
    options = _read_options(parts["query"] or "")
    asks_for_channel_binding = _settle_tls(options)
    hosts = _split_hosts(parts["hosts"], options)
    if len(hosts) > 1 and options.get("target_session_attrs", "any") == "any":
        options["target_session_attrs"] = "read-write"  # A standby is of no use to Fanpost.
    query = urlencode({name: options.pop(name) for name in _READ_BY_ASYNCPG if name in options})
    login = ":".join(quote(unquote(part), safe="") for part in (parts["login"] or "").split(":", 1))
    path = quote(unquote(parts["path"] or "/"))
    settings, routing = _split_server_options(options.pop("options", ""))
    _choice("client_encoding", settings.pop("client_encoding", "utf8"))
    connect_timeout_s = _seconds(options, "connect_timeout") or CONNECT_TIMEOUT_S
    keepalive_s = min(_seconds(options, "keepalives_idle") or _KEEPALIVE_S, _KEEPALIVE_S)
    # Prisma's guides put schema=public in every URL, so that value was not chosen for Fanpost.
    if (schema := options.pop("schema", "public")) != "public":
        settings["search_path"] = quoted_name(schema)
    settings |= {name.lower(): value for name, value in options.items() if name not in (*_CHOICES, *_WITHOUT_EFFECT)}
    return DatabaseUrl(
        dsns=tuple(f"postgresql://{login}@{host}{path}?{query}" for host in hosts),
        connect_timeout_s=connect_timeout_s,
        keepalive_s=keepalive_s,
        application_name=settings.pop("application_name", ""),
        names_pooler=options.get("pgbouncer") == "true",
        asks_for_channel_binding=asks_for_channel_binding,
        search_path=settings.pop("search_path", ""),
        settings=settings,
        routing=routing,
    )


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _read_options(query: str) -> dict[str, str]:
    options = {}
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        if not equals or not re.fullmatch(r"[\w.]+", name):
            raise InvalidDatabaseUrl(f"its options must look like ?name=value&name=value; {_SHAPE}")
        # libpq takes + literally, as a password needs. Tools that build URLs write it for the spaces in `options`.
        options[name] = unquote_plus(value) if name in ("options", "search_path") else unquote(value)
    is_root_in_url = bool(options.get("sslrootcert"))
    defaults = {name: os.environ.get(variable, "") for name, variable in _FROM_ENVIRONMENT.items()}
    if options.get("ssl"):  # It stands for an sslmode, so the environment may only make it stricter.
        defaults["sslmode"] = defaults["sslmode"] if defaults["sslmode"].startswith("verify") else "require"
    options = {name: value for name, value in (defaults | options).items() if value}
    for name, value in options.items():
        if name in _UNSUPPORTED:
            raise InvalidDatabaseUrl(f"Fanpost cannot honour {name}, so remove it")
        if "\0" in value:
            raise InvalidDatabaseUrl(f"{name} holds %00")
        if name in _CHOICES:
            options[name] = _choice(name, value)
    # Under these two modes asyncpg ignores the authority. libpq checks it, and goes on without TLS if that fails.
    if is_root_in_url and "ssl" not in options and options.get("sslmode", "prefer") in ("allow", "prefer"):
        options["sslmode"] = "verify-ca"
    return options


def _choice(name: str, value: str) -> str:
    if value.lower() not in _CHOICES[name]:
        raise InvalidDatabaseUrl(f"{name} must be {' or '.join(_CHOICES[name])}")
    return value.lower()


def _settle_tls(options: dict[str, str]) -> bool:
    """Leaves an `sslmode` and files that asyncpg understands. Returns whether channel binding is required.

    asyncpg has no channel binding. That guards against a man in the middle, so verify-full takes its place.
    """
    mode, root = options.get("sslmode", "require" if "ssl" in options else ""), options.get("sslrootcert")
    if "ssl" in options and mode in ("disable", "allow", "prefer"):
        raise InvalidDatabaseUrl(f"sslmode={mode} contradicts the option ssl")
    needs_binding = options.get("channel_binding") == "require"
    if needs_binding or root == "system" or options.get("sslaccept") == "strict":
        if mode in ("disable", "no-verify"):
            raise InvalidDatabaseUrl(f"sslmode={mode} contradicts an option that asks for a verified server")
        mode = "verify-full"
    has_root = root or os.access(os.path.expanduser(_OWN_ROOT), os.R_OK)  # noqa: PTH111
    if "sslcrl" in options and not (mode.startswith("verify") or (mode in ("require", "no-verify") and has_root)):
        raise InvalidDatabaseUrl("sslcrl needs sslrootcert=FILE, and an sslmode that checks the certificate")
    if mode.startswith("verify") and not has_root:
        if mode == "verify-ca":  # Anybody can get a certificate from a public authority.
            raise InvalidDatabaseUrl("sslmode=verify-ca needs sslrootcert=FILE; or use sslmode=verify-full")
        root = "system"
    if root == "system":
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    if mode:
        options["sslmode"] = mode.replace("no-verify", "require")
    if mode != "disable":
        _require_files(options, _FILES if mode in ("require", "verify-ca", "verify-full") else ("sslcert",))
    return needs_binding


def _require_files(options: dict[str, str], names: tuple[str, ...]) -> None:
    for name in options.keys() & names:
        try:
            Path(options[name]).open("rb").close()
        except OSError as error:
            raise InvalidDatabaseUrl(f"cannot read the file of {name} ({error.strerror})") from None


def _split_hosts(listed: str, options: dict[str, str]) -> list[str]:
    """Returns each as host:port. The URL may also name them in the options `host` and `port`."""
    if "host" in options:  # It takes precedence, as in the URLs for Cloud SQL's sockets.
        options.setdefault("port", ",".join(re.findall(r":([0-9]+)(?:,|$)", listed)))
        listed = ",".join(map(_as_in_url, options.pop("host").split(",")))
    hosts, ports = listed.split(","), options.get("port", "").split(",")
    if len(ports) not in (1, len(hosts)):
        raise InvalidDatabaseUrl("it must have one port, or one for each host")
    if listed:
        options.pop("port", None)
    for index, host in enumerate(hosts):
        if host and not re.search(r":[0-9]*$", host):
            hosts[index] = f"{host}:{ports[index % len(ports)]}"
        if not (found := _HOST.fullmatch(hosts[index])) or not 0 < int(found["port"] or 1) < 2**16:
            raise InvalidDatabaseUrl(_SHAPE)
    return hosts


def _as_in_url(host: str) -> str:
    if host.startswith("/"):
        return quote(host, safe="")
    return f"[{host}]" if host.count(":") > 1 and "[" not in host else host


def _split_server_options(text: str) -> tuple[dict[str, str], str]:
    """Returns the settings, which are written `-c name=value` or `--name=value`, and the other words."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.quotes, words.commenters = True, "", ""
    settings, others = {}, []
    try:
        for word in words:
            if setting := re.fullmatch(r"(?:-c|--)([\w.-]+)=(.*)", word + next(words, "") if word == "-c" else word):
                settings[setting[1].lower().replace("-", "_")] = setting[2]
            elif word.startswith("-"):
                raise ValueError
            else:
                others.append(word)
    except ValueError:
        raise InvalidDatabaseUrl("options must look like -c%20name%3Dvalue") from None
    return settings, " ".join(others)


def _seconds(options: dict[str, str], name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", value := options.pop(name, "0")):
        raise InvalidDatabaseUrl(f"{name} must be a whole number of seconds")
    return int(value)
