# Temporal's dynamic configuration, which the server reads again every minute.

# Without it, the ports by which the server's services find each other would ask for no credential.
system.enableRingpopTLS:
  - value: true
