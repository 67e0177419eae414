name: a session closes after 30 idle minutes, and emits its summary
start: 2030-01-01T09:00:00Z
steps:
  - produce:
      clicks:
        - { key: ann, value: { page: /home, at: "2030-01-01T09:00:00Z" } }
  - advance: 20m
  - produce:
      clicks:
        - { key: ann, value: { page: /cart, at: "2030-01-01T09:20:00Z" } }
  - advance: 29m
    expect:
      fields:
        sink://local/web/sessions/s:ann: { clicks: 2 }
      events: { summaries: [] }
  - advance: 1m
    expect:
      documents:
        sink://local/web/sessions/s:ann: null
      events:
        summaries:
          - { key: ann, value: { started: "2030-01-01T09:00:00Z", seconds: 1200, clicks: 2 } }
---
name: a minute is reported, corrected by a late click, and expired
start: 2030-01-01T09:01:00Z
steps:
  - produce:
      clicks:
        - { key: ann, value: { page: /home, at: "2030-01-01T09:00:05Z" } }
        - { key: bob, value: { page: /home, at: "2030-01-01T09:00:20Z" } }
        - { key: ann, value: { page: /cart, at: "2030-01-01T09:00:59Z" } }
        - { key: bob, value: { page: /cart, at: "2030-01-01T09:01:00Z" } }
    expect:
      events: { traffic: [] }
  - advance: 2m
    expect:
      events:
        traffic:
          - { key: "2030-01-01T09:00:00Z", value: { clicks: 3, users: 2 } }
          - { key: "2030-01-01T09:01:00Z", value: { clicks: 1, users: 1 } }
  - produce:
      clicks:
        - { key: eve, value: { page: /home, at: "2030-01-01T09:00:30Z" } }
    expect:
      counts: { sink://local/web/minutes: 2 }
      events:
        traffic:
          - { key: "2030-01-01T09:00:00Z", value: { clicks: 4, users: 3 } }
  - advance: 1h
    expect:
      counts: { sink://local/web/minutes: 0 }
  - produce:
      clicks:
        - { key: joe, value: { page: /home, at: "2030-01-01T09:00:40Z" } }
    expect:
      events: { traffic: [] }
      dead_letters:
        - failure: { reason: too_late }
---
name: live, a break of 40 minutes makes two sessions
start: 2030-01-01T09:00:00Z
steps:
  - produce:
      clicks:
        - { key: ann, value: { page: /home, at: "2030-01-01T09:00:00Z" } }
  - advance: 10m
  - produce:
      clicks:
        - { key: ann, value: { page: /tea, at: "2030-01-01T09:10:00Z" } }
  - advance: 40m
  - produce:
      clicks:
        - { key: ann, value: { page: /cart, at: "2030-01-01T09:50:00Z" } }
  - advance: 1h
    expect:
      events:
        summaries:
          - { key: ann, value: { started: "2030-01-01T09:00:00Z", seconds: 600, clicks: 2 } }
          - { key: ann, value: { started: "2030-01-01T09:50:00Z", seconds: 0, clicks: 1 } }
---
name: replayed a month later in one backlog, those clicks make the same two
start: 2030-02-01T00:00:00Z
steps:
  - produce:
      clicks:
        - { key: ann, value: { page: /home, at: "2030-01-01T09:00:00Z" } }
        - { key: ann, value: { page: /tea, at: "2030-01-01T09:10:00Z" } }
        - { key: ann, value: { page: /cart, at: "2030-01-01T09:50:00Z" } }
  - advance: 2m
    expect:
      events:
        summaries:
          - { key: ann, value: { started: "2030-01-01T09:00:00Z", seconds: 600, clicks: 2 } }
          - { key: ann, value: { started: "2030-01-01T09:50:00Z", seconds: 0, clicks: 1 } }
        traffic:
          - { key: "2030-01-01T09:00:00Z", value: { clicks: 1, users: 1 } }
          - { key: "2030-01-01T09:10:00Z", value: { clicks: 1, users: 1 } }
          - { key: "2030-01-01T09:50:00Z", value: { clicks: 1, users: 1 } }
