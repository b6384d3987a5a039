-- name: note_rejections
-- Stores up to 100 rejections of one pipeline, oldest first, in a ring of 100 rows. Each overwrites the oldest row.
with counted as (
    update pipelines set rejection_count = rejection_count + cardinality(:rejections::text[]) where id = :pipeline_id
    returning rejection_count - cardinality(:rejections::text[]) as before
)
insert into rejections (pipeline_id, slot, number, rejection)
select :pipeline_id, (before + n) % 100, before + n, rejection::json
from counted, unnest(:rejections::text[]) with ordinality r(rejection, n)
on conflict (pipeline_id, slot) do update set number = excluded.number, rejection = excluded.rejection;

-- name: list_rejections
select rejection from rejections where pipeline_id = :pipeline_id order by number desc;
