-- Gives columns and functions the names that the code uses, and puts rules that several queries share in one place.

alter table subscribers rename gated to must_hold;
alter table open_deliveries rename ticket to state_version;
alter table jobs rename delivery_id to provider_event_id;
alter index jobs_by_delivery_id rename to jobs_by_provider_event_id;
alter table repeat_keys rename to idempotency_keys;
alter index repeat_keys_pkey rename to idempotency_keys_pkey;
alter index repeat_keys_by_age rename to idempotency_keys_by_age;
alter function looked_up rename to index_equals;

-- How long a replica counts as live is now a parameter of each query.
drop view live_replicas;
alter table replicas rename reached_at to consumed_up_to;

-- Deliveries that ended without success. One that was cancelled while its request was succeeding is not among them.
create view unsuccessful_deliveries as
select job_id, subscriber_id, pipeline_id, status, cause from undelivered u
where subscriber_id is not null and (status <> 'cancelled' or not exists (
    select from attempts a where a.job_id = u.job_id and a.subscriber_id = u.subscriber_id and a.error is null
));

-- A delivery's retry period starts at its first attempt. Without one, it starts when the delivery was opened or when its
-- subscriber went down, whichever was later.
create function retry_period_is_over(
    first_tried_at timestamptz, created_at timestamptz, down_since timestamptz, schedule_s double precision
) returns boolean language sql stable
return coalesce(first_tried_at, greatest(created_at, down_since)) + schedule_s * interval '1 second' <= statement_timestamp();
