programs: ./programs

stores:
  # Stream time waits for every partition, and the few sample clicks would leave some empty.
  local: { storage: { driver: embedded }, log: { driver: embedded, partitions: 1 } }

# A click's key is its user, and its value is { page, at }.
sources:
  sessions:
    topic: clicks
    uri: "sink://local/web/sessions/s:{key}"
    action: merge
    program: visit
    on_delete: ignore
    time: "{value.at}"
  minutes:
    topic: clicks
    store: local
    route: route_click
    time: "{value.at}"
    lateness: 10s

outputs:
  summaries: { topic: summaries }
  traffic: { topic: traffic }
