-- Folds one flight into one of its two airports.
local array = sink.v1.array

return function(airport, flight)
  airport = airport or { departures = 0, arrivals = 0, late_arrivals = 0, miles = 0, latest = json.array() }

  if flight.side == "departure" then
    airport.departures = airport.departures + 1
    airport.miles = airport.miles + flight.distance
    airport.latest = array.keep_tail(array.append_all(airport.latest, { flight.destination }), 3)
  else
    airport.arrivals = airport.arrivals + 1
    if flight.delay >= 15 then airport.late_arrivals = airport.late_arrivals + 1 end
    if not airport.worst or flight.delay > airport.worst.delay then
      airport.worst = { delay = flight.delay, date = flight.date, origin = flight.origin }
    end
  end

  return airport
end
