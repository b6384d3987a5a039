-- name: note_rejections
-- Stores up to 100 requests of one kind, oldest first, in a ring of 100 rows. Each overwrites the oldest row.
with counted as (
    insert into rejection_counts as c (pipeline_id, kind, count)
    select id, :kind, cardinality(:rejections::text[]) from pipelines where id = :pipeline_id
    on conflict (pipeline_id, kind) do update set count = c.count + excluded.count
    returning count - cardinality(:rejections::text[]) as before
)
insert into rejections (pipeline_id, kind, slot, number, rejection)
select :pipeline_id, :kind, (before + n) % 100, before + n, rejection::json
from counted, unnest(:rejections::text[]) with ordinality r(rejection, n)
on conflict (pipeline_id, kind, slot) do update set number = excluded.number, rejection = excluded.rejection;

-- name: list_rejections
select rejection from rejections where pipeline_id = :pipeline_id and kind = any(:kinds::text[]) order by number desc;
