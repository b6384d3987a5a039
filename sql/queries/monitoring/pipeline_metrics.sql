-- name: list_labelled_pipelines
-- The oldest are chosen, so that every replica chooses the same and a new pipeline takes nobody's place.
select id::text, name from pipelines
where deleted_at is null and in_scope(id, :scope) order by pipelines.id limit :most;
