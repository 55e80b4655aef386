# PgBouncer, the pooler that the tests put in front of PostgreSQL.

obtain() {
    if PATH=$PATH:/usr/sbin command -v pgbouncer; then return; fi
    [[ -n $(apt_family) ]] || unavailable "put pgbouncer on PATH (macOS: brew install pgbouncer)"
    install_once pgbouncer unpack
    echo "$TOOLS/pgbouncer/usr/sbin/pgbouncer"
}

unpack() {
    apt_unpack_with_libraries "$1" pgbouncer
    apt_link_libraries "$1" "$1/usr/sbin/pgbouncer"
}
