"""Opens connections: picks a host, notices a pooler, and finds Fanpost's schema."""

from __future__ import annotations

import asyncio
import re
import ssl
import uuid
from collections.abc import Mapping

import asyncpg

import sql
from shared.settings import SetupError
from shared.store.connections.connection import Connection, quoted_text, set_statements
from shared.store.connections.database_url import CONNECT_TIMEOUT_S, DatabaseUrl, InvalidDatabaseUrl

OWN_SCHEMA = "fanpost"
NO_PREPARED_STATEMENTS = (
    "The pooler at FANPOST_DATABASE_URL does not keep prepared statements: "
    "use its session mode, or PgBouncer 1.21 or later with max_prepared_statements = 200."
)
_SECOND_CONNECTION_TIMEOUT_S = 1
_LONGEST_NAME_BYTES = 63


class Connector:
    def __init__(self, url: DatabaseUrl, name: str, settings: Mapping[str, str]) -> None:
        self._url, self._dsns = url, url.dsns
        self._settings = {**url.settings, **settings}
        # PgBouncer refuses a startup packet with any but a few settings.
        self._startup = {"application_name": f"{name} {url.application_name}".rstrip()}
        if url.routing:
            self._startup["options"] = url.routing
        self._has_connected = False
        self._schema = ""
        """Chosen once, so that tables which appear on the search path later cannot split a replica's connections."""
        self.first_delay_s = max(0, len(url.dsns) * url.connect_timeout_s - CONNECT_TIMEOUT_S)
        """Until a host has answered, this much is added to each deadline, so that every host gets its time."""

    async def connect(self) -> Connection:
        """Raises SetupError for a mistake in the URL. Once the URL has worked, the same error counts as an outage."""
        try:
            connection = await self._connect_to_any_host()
        except SetupError as error:
            if self._has_connected:
                raise ConnectionError(str(error)) from None
            raise
        self._has_connected, self.first_delay_s = True, 0
        return connection

    async def _connect_to_any_host(self) -> Connection:
        """The host that answered last is tried first, so that a silent one costs its timeout only once."""
        errors: list[Exception] = []
        for dsn in self._dsns:
            try:
                connection = await self._connect_to(dsn)
            except (OSError, asyncpg.PostgresError, asyncpg.TargetServerAttributeNotMatched, SetupError) as error:
                errors.append(error)
            else:
                self._dsns = (dsn, *(other for other in self._url.dsns if other != dsn))
                return connection
        raise min(errors, key=lambda error: isinstance(error, OSError))  # A host's own answer says the most.

    async def _connect_to(self, dsn: str) -> Connection:
        connection = await self._dial(dsn)
        try:
            async with asyncio.timeout(self._url.connect_timeout_s):
                await self._set_up(connection, dsn)
        except BaseException as error:
            connection.terminate()
            if isinstance(error, asyncpg.SyntaxOrAccessError | asyncpg.DataError | asyncpg.CantChangeRuntimeParamError):
                raise InvalidDatabaseUrl(f"correct or remove an option ({error.args[0]})") from None
            if isinstance(error, asyncpg.InterfaceError | asyncpg.InternalClientError):
                raise ConnectionResetError(str(error)) from error
            raise
        return connection

    async def _dial(self, dsn: str) -> Connection:
        try:
            return await asyncpg.connect(
                dsn, timeout=self._url.connect_timeout_s, server_settings=self._startup, connection_class=Connection
            )
        except ssl.SSLCertVerificationError as error:
            why = ", which Fanpost checks in place of channel binding," * self._url.asks_for_channel_binding
            raise SetupError(
                f"PostgreSQL's certificate{why} is not trusted ({error.verify_message.rstrip('.')}): in "
                "FANPOST_DATABASE_URL, name its authority with sslrootcert=FILE, and use the host that it is for."
            ) from None
        except ssl.SSLError as error:
            if error.library in ("X509", "PEM") or "PEM lib" in str(error):
                raise InvalidDatabaseUrl(
                    "sslrootcert, sslcert, sslkey and sslcrl must name PEM files, and the key must fit the certificate"
                ) from None
            raise
        except (asyncpg.SyntaxOrAccessError, asyncpg.ObjectNotInPrerequisiteStateError) as error:
            raise ConnectionRefusedError(error.args[0]) from error
        except asyncpg.ClientConfigurationError as error:
            raise InvalidDatabaseUrl(error.args[0]) from None
        except ValueError:  # Its text may quote the password.
            raise InvalidDatabaseUrl("its host or port is malformed") from None
        except (asyncpg.InterfaceError, asyncpg.InternalClientError, AttributeError) as error:
            if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
                raise
            # asyncpg raises AttributeError if the server wants a password and there is none.
            cause = "a password is needed" if isinstance(error, AttributeError) else str(error)
            raise ConnectionRefusedError(cause) from error

    async def _set_up(self, connection: Connection, dsn: str) -> None:
        # Behind a pooler, another client may have left its own search path on this server process.
        search_path = "set local search_path to default"
        if self._url.search_path:
            search_path = f"select set_config('search_path', {quoted_text(self._url.search_path)}, true)"
        await connection.execute(f"begin; {set_statements('local', self._settings)} {search_path}")
        name = f"fanpost_{uuid.uuid4().hex}"
        statement = await connection.prepare(sql.query("describe_connection").text, name=name)
        ((pid, schemas, keeps_name),) = await statement.fetch(None if self._url.search_path else OWN_SCHEMA, name)
        await connection.execute("rollback")
        # A pooler makes up the process id that it announces, since requests to cancel must come to it.
        is_pooled = self._url.names_pooler or pid != connection.get_server_pid()
        # A pooler that keeps prepared statements gives them names of its own.
        if is_pooled and keeps_name and not self._has_connected:
            await self._require_own_server_process(connection, dsn, name)
        self._schema = self._schema or _choose_schema(self._url.search_path, schemas)
        await connection.configure(self._schema, self._settings, is_pooled=is_pooled)

    async def _require_own_server_process(self, connection: Connection, dsn: str, statement_name: str) -> None:
        """In transaction mode, a second client either gets the process that has the statement, or pushes us off it."""
        find = f"select from pg_prepared_statements where name = '{statement_name}'"
        other = None
        try:
            try:
                async with asyncio.timeout(_SECOND_CONNECTION_TIMEOUT_S):
                    other = await self._dial(dsn)
                    is_shared = await other.execute(f"begin; {find}") == "SELECT 1"
            except (OSError, asyncpg.PostgresError):  # The pooler has no room for it.
                return
            if is_shared or await connection.execute(find) != "SELECT 1":
                raise SetupError(NO_PREPARED_STATEMENTS)
            await other.execute("rollback")
        finally:
            if other:
                other.terminate()


def _choose_schema(search_path: str, installed: list[str]) -> str:
    if not search_path and OWN_SCHEMA in installed and len(installed) > 1:
        raise SetupError(
            f"The schemas {' and '.join(sorted(installed))} each hold a Fanpost: "
            f"choose one in FANPOST_DATABASE_URL, as in ?options=-csearch_path%3D{OWN_SCHEMA}."
        )
    schema = installed[0] if installed else _first_schema(search_path)
    if schema.startswith("pg_") or len(schema.encode()) > _LONGEST_NAME_BYTES:
        raise InvalidDatabaseUrl(f"a schema's name has at most {_LONGEST_NAME_BYTES} bytes and does not start with pg_")
    return schema


def _first_schema(search_path: str) -> str:
    """Returns the schema for a new installation."""
    for quoted, plain in re.findall(r'"((?:[^"]|"")+)"|([^\s,"]+)', search_path):
        if (name := quoted.replace('""', '"') or plain.lower()) != "$user":
            return str(name)
    return OWN_SCHEMA
