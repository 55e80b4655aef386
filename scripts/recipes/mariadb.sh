# MariaDB's server. mariadb-install-db is in the folder bin beside the server's, or in the same one.

obtain() {
    if PATH=$PATH:/usr/sbin command -v mariadbd; then return; fi
    [[ -n $(apt_family) ]] || unavailable "put mariadbd on PATH (macOS: brew install mariadb)"
    install_once mariadb unpack
    echo "$TOOLS/mariadb/usr/sbin/mariadbd"
}

unpack() {
    local program installer=$1/usr/bin/mariadb-install-db server=$1/usr/sbin/mariadbd
    apt_unpack_with_libraries "$1" mariadb-server-core mariadb-client-core
    # Of the whole server package, the tests need one login plugin.
    apt_unpack "$(apt_own_release)" "$1/whole" mariadb-server
    install -D -t "$1/usr/lib/mysql/plugin" "$1/whole/usr/lib/mysql/plugin/auth_ed25519.so"
    rm -rf "$1/whole"
    for program in sbin/mariadbd bin/my_print_defaults; do
        apt_link_libraries "$1" "$1/usr/$program"
    done
    # The installer looks for its files under /usr unless it is told otherwise.
    mv "$installer" "$installer.real"
    printf '#!/bin/sh\nexec "$0.real" "$@" --force --basedir="%s"\n' "$1/usr" >"$installer"
    # So does the server for its plugins.
    mv "$server" "$server.real"
    printf '#!/bin/sh\nexec "$0.real" "$@" --plugin-dir="%s"\n' \
        "$1/usr/lib/mysql/plugin" >"$server"
    chmod +x "$installer" "$server"
}
