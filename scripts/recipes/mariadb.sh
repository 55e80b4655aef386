# MariaDB's server. mariadb-install-db is in the folder bin beside the server's, or in the same one.

obtain() {
    if PATH=$PATH:/usr/sbin command -v mariadbd; then return; fi
    [[ -n $(apt_family) ]] || unavailable "put mariadbd on PATH (macOS: brew install mariadb)"
    install_once mariadb unpack
    echo "$TOOLS/mariadb/usr/sbin/mariadbd"
}

unpack() {
    local program installer=$1/usr/bin/mariadb-install-db
    apt_unpack_with_libraries "$1" mariadb-server-core mariadb-client-core
    for program in sbin/mariadbd bin/my_print_defaults; do
        apt_link_libraries "$1" "$1/usr/$program"
    done
    # The installer looks for its files under /usr unless it is told otherwise.
    mv "$installer" "$installer.real"
    printf '#!/bin/sh\nexec "$0.real" "$@" --force --basedir="%s"\n' "$1/usr" >"$installer"
    chmod +x "$installer"
}
