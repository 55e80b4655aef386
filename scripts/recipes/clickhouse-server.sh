# A real ClickHouse server, though an old one: Debian's 18.16. For a current engine, see chdb.sh.

obtain() {
    [[ -n $(apt_family) ]] || unavailable "ClickHouse is taken from Debian's or Ubuntu's packages"
    [[ $(apt_own_release) =~ ^(bullseye|bookworm|jammy|noble)$ ]] ||
        unavailable "this release has no package of ClickHouse"
    install_once clickhouse-server unpack
    echo "$TOOLS/clickhouse-server/usr/sbin/clickhouse-server"
}

unpack() {
    apt_unpack_with_libraries "$1" clickhouse-server tzdata
    apt_link_libraries "$1" "$1/usr/sbin/clickhouse-server"
}
