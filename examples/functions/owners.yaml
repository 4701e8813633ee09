# Adds each payment's owner, from the service in owners.py.
application: owners
functions:
  owner: {http: "http://127.0.0.1:8080/owners", timeout: 2s, cache: 5m}
sources:
  payments: {stream: payments}
pipelines:
  owned:
    from: payments
    steps:
      - map_values: {id: value.id, owner: owner(value.id)}
    to: owned
