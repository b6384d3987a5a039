"""Runs a role as a later release might be: with a further column in every table, and further fields in its JSON."""

from functools import partial

import msgspec
import structlog

import sql
from shared.broker import messages
from shared.store.configuration import stored_settings
from tests.harness.role import main

MIGRATION = sql.Migration(
    "9999_later",
    """-- backward-compatible
do $$ declare name regclass; begin
    for name in select oid from pg_class where relkind = 'r'
        and relnamespace = (select relnamespace from pg_class where oid = 'jobs'::regclass) order by relname
    loop
        execute format('alter table %s add later integer not null default 1', name);
    end loop;
end $$;
""",
)


def with_later_field(with_unknown, *arguments):
    structlog.get_logger().info("later settings written")
    return with_unknown(*arguments) | {"later": [1]}


if __name__ == "__main__":
    known, encode, with_unknown = sql.migrations(), messages._encode, stored_settings._with_unknown
    sql.migrations = lambda: [*known, MIGRATION]
    messages._encode = lambda message: encode(msgspec.to_builtins(message) | {"later": [1]})
    stored_settings._with_unknown = partial(with_later_field, with_unknown)
    main()
