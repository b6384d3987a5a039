-- name: list_revocations
-- Only the grants that this user can revoke are returned. `on table` also takes a view or a sequence.
select distinct format('revoke all on table %s from %I cascade', c.oid::regclass, r.rolname)
from pg_class c cross join aclexplode(c.relacl) granted join pg_roles r on r.oid = granted.grantee
where c.relnamespace = (select oid from pg_namespace where nspname = current_schema()) and c.relname = any(:relations::name[])
    and r.rolname = any(:roles::name[]) and r.oid <> c.relowner and granted.grantor = c.relowner
    and pg_has_role(c.relowner, 'usage');
