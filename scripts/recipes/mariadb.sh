# MariaDB's server. mariadb-install-db is in the folder bin beside the server's, or in the same one.

obtain() {
    if PATH=$PATH:/usr/sbin command -v mariadbd; then return; fi
    [[ -n $(apt_family) ]] || unavailable "put mariadbd on PATH (macOS: brew install mariadb)"
    install_once mariadb unpack
    echo "$TOOLS/mariadb/usr/sbin/mariadbd"
}

unpack() {
    local program
    apt_unpack_with_libraries "$1" mariadb-server-core
    for program in sbin/mariadbd bin/my_print_defaults bin/resolveip; do
        if [[ -e $1/usr/$program ]]; then apt_link_libraries "$1" "$1/usr/$program"; fi
    done
}
