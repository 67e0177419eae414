-- With no primary key, a source is a stream of events. Its columns are the fields of each record's JSON.
create source flights (date timestamp, origin varchar, destination varchar, delay int, distance int)
with (topicname = "flights");

-- One document for each airport, kept up to date as flights arrive.
create materialized view airports as
select origin, count(*) as flights, round(avg(delay), 1) as mean_delay, max(delay) as worst_delay
from flights group by origin;

-- An event whenever a busy airport's mean delay changes, at most one a second for each.
create sink delays as select origin, mean_delay from airports where flights >= 100
with (topicname = "delays", fieldinjectors = (meta("key"), minutes));
