#!/bin/sh
# Creates TEMPORAL_NAMESPACE with slipway's search attributes. One that exists keeps its retention.
set -eu
: "${TEMPORAL_NAMESPACE:?name the namespace}"

# A server that has just started, or has just been told of a change, refuses for some seconds.
patiently() {
	tries=0
	until said=$("$@" 2>&1); do
		tries=$((tries + 1))
		if [ "$tries" -ge 90 ]; then
			printf '%s\n' "$said" >&2
			return 1
		fi
		sleep 1
	done
}

namespace() {
	temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" ||
		temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 90d
}

patiently namespace
patiently temporal operator search-attribute create --name SlipwayOutcome --type Keyword --name SlipwayResource --type KeywordList
patiently temporal workflow count --query "SlipwayOutcome = 'done' AND SlipwayResource = 'any'"
echo "Namespace $TEMPORAL_NAMESPACE is ready."
