#!/bin/sh
# While it splices a request, HAProxy misses a client's disconnect, so the inference would run on.
# Serve has no setting for splicing, but it does take the path of HAProxy's binary.
exec "$NSRAY_HAPROXY_BINARY" -dS "$@"
