# Temporal's dynamic configuration, which the server reads again every minute. slipway needs none.
{}
