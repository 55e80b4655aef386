# Installs the tools of a full test run beside the compile, which leaves the network and often a core
# idle. A failure here counts for nothing: whatever needs the tool asks again, and reports it.

# In the order of need.
TOOLS_AHEAD=(venv oracle-nosql-connector nats-server duckdb postgres pgbouncer mariadb mysql minio strace
    'duckdb 1.5.6-r.1' 'python-duckdb 1.5.6' 'python-duckdb 2.0.1' pyarrow oracle-clients
    'venv services' 'venv palantir' nats-sinks-examples prometheus rsyslog jq azurite
    pyiceberg seaweedfs chdb clickhouse-server 'nats-server 2.9' 'nats-server 2.15')

# obtain_ahead [TOOL...]: starts on these and all of the above. An exit of the script ends it.
obtain_ahead() {
    # Job control gives it a process group, so that it can be ended as a whole.
    set -m
    (printf '%s\n' "$@" "${TOOLS_AHEAD[@]}" | xargs -L1 -P3 scripts/obtain || true) </dev/null &>/dev/null &
    ahead=$!
    set +m
    trap 'kill -- "-$ahead" 2>/dev/null || true' EXIT
}

# No test may start before this, or the installs would take the time that its deadlines allow.
finish_obtaining() {
    wait "$ahead"
    trap - EXIT
}
