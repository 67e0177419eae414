# With no `stores`, there is one embedded Store and Log, named local.
sql:
  file: ./flights.sql
  into: "sink://local/flights/{name}"
