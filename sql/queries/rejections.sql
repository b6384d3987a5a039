-- name: note_rejections
-- Takes up to 100 for one pipeline, oldest first. Each overwrites the slot of the one that came 100 before it.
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
