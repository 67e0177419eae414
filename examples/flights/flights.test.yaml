name: a flight changes its origin's row, and one that is not a flight is a dead letter
config: sql.yaml
steps:
  - produce:
      flights:
        - value: { date: 2001/01/01 00:47, origin: DTW, destination: LAS, delay: 66, distance: 1750 }
        - value: { date: 2001/01/01 06:10, origin: DTW, destination: SFO, delay: -5, distance: 2079 }
        - value: { date: 2001/01/01 07:00, origin: DTW, destination: ORD, delay: late, distance: 235 }
    expect:
      documents:
        sink://local/flights/airports/s:DTW: { origin: DTW, flights: 2, mean_delay: 30.5, worst_delay: 66 }
      events:
        delays: []
      dead_letters:
        - { name: flights.airports }
