- say: Ann and Bob browse at nine, and Ann comes back after a break.
  produce:
    clicks:
      - { key: ann, value: { page: /home, at: "2026-03-01T09:00:05Z" } }
      - { key: bob, value: { page: /home, at: "2026-03-01T09:00:20Z" } }
      - { key: ann, value: { page: /tea, at: "2026-03-01T09:00:50Z" } }
      - { key: ann, value: { page: /cart, at: "2026-03-01T09:12:00Z" } }
      - { key: ann, value: { page: /home, at: "2026-03-01T09:50:00Z" } }
- say: Eve's click moves the stream's time to 10:30, which closes the other sessions and expires the oldest minutes.
  produce:
    clicks:
      - { key: eve, value: { page: /home, at: "2026-03-01T10:30:00Z" } }
