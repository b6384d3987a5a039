-- name: holds_q
-- A part of other queries. `translate` lowers those letters of the text that the database's collation may not know.
strpos(lower(translate(searched, :upper, :lower)), lower(translate(:q, :upper, :lower))) > 0

-- name: list_pipeline_ids
with trouble as (
    select pipeline_id, status from subscriber_statuses where status <> 'active'
    union
    select id, 'failing' from failing where kind <> 'deliveries'
), listed as (
    select id, name,
        (:sort = 'status' or :status::text in ('active', 'failing'))
            and id in (select pipeline_id from trouble where status in ('failing', 'down')) as is_failing
    from pipelines, lateral (select name) t (searched)
    where deleted_at is null and in_scope(id, :scope)
        and (:q::text is null or id::text = lower(:q) or {holds_q})
        and (:status is null or :status in ('active', 'failing') or id in (select pipeline_id from trouble where status = :status))
), matching as (
    select * from listed where case :status when 'active' then not is_failing when 'failing' then is_failing else true end
)
select (select count(*) from matching) as total, array(
    select id::text from matching m
    order by case when :sort = 'status' then is_failing end desc, case when :sort in ('name', 'status') then lower(name) end,
        case when :sort = 'oldest' then m.id end, m.id desc
    limit :limit offset :offset
) as ids;

-- name: list_subscriber_ids
with matching as (
    select s.id, s.status, coalesce(s.name, s.display_url) as label
    from subscriber_statuses s left join pipelines p on p.id = s.pipeline_id,
        lateral (select concat_ws(chr(10), s.name, s.display_url, case when :pipeline_id::uuid is null then p.name end)) t (searched)
    where (:pipeline_id is null or s.pipeline_id = :pipeline_id) and (:status::text is null or s.status = :status)
        and in_scope(s.pipeline_id, :scope) and (:q::text is null or s.id::text = lower(:q) or {holds_q})
)
select (select count(*) from matching) as total, array(
    select id::text from matching m
    order by case when :sort = 'status' then array_position(array['down', 'failing', 'disabled', 'paused'], status) end,
        case when :sort in ('name', 'status') then lower(label) end, case when :sort = 'oldest' then m.id end, m.id desc
    limit :limit offset :offset
) as ids;
