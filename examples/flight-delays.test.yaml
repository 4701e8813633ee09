# rillway test flight-delays.test.yaml
topology: flight-delays.yaml
cases:
  - name: each flight updates its airline's figures
    input:
      - &united {topic: airlines, key: UA, value: {name: United}}
      - {topic: flights, value: {carrier: UA, dep_delay: 5, time_hour: 2013-01-01T10:00:00Z}}
      - {topic: flights, value: {carrier: UA, dep_delay: 20, time_hour: 2013-01-01T11:00:00Z}}
    output:
      - {topic: airline-delays, key: United, value: {flights: 1, late: 0, mean_delay: 5, worst_delay: 5}}
      - topic: airline-delays
        key: United
        value: {flights: 2, late: 1, mean_delay: 12.5, worst_delay: 20}
        timestamp: 2013-01-01T11:00:00Z
    stores:
      delays-by-airline:
        - {key: United, value: {flights: 2, late: 1, mean_delay: 12.5, worst_delay: 20}}

  - name: cancelled flights and unknown airlines count for nothing
    input:
      - *united
      - {topic: flights, value: {carrier: UA, dep_delay: null, time_hour: 2013-01-01T10:00:00Z}}
      - {topic: flights, value: {carrier: ZZ, dep_delay: 3, time_hour: 2013-01-01T10:00:00Z}}
    output: []

  - name: a flight without a valid time stops the task
    input:
      - {topic: flights, value: {carrier: UA, dep_delay: 5, time_hour: noon}}
    error: not an ISO 8601 time
