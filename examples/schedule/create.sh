#!/bin/sh
# Has Temporal start a dry run of drift-check.json every night at 03:00 UTC.
# It needs the `temporal` CLI and a running `slipway serve`, after: eval "$(slipway env)"
set -eu

# Without a short catch-up window, Temporal would make up for every night that it was down.
temporal schedule create --schedule-id nightly-drift-check --cron '0 3 * * *' \
	--overlap-policy Skip --catchup-window 1h \
	--task-queue slipway --type RunFleet --workflow-id drift-check \
	--input-file "$(dirname "$0")/drift-check.json"
