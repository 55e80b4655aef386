# Oracle's MySQL server, which Debian does not package.

obtain() {
    if [[ ! -e $TOOLS/mysql/.complete ]] && ! command -v micromamba >/dev/null; then
        unavailable "MySQL comes from conda-forge, so put micromamba on PATH"
    fi
    install_once mysql create
    echo "$TOOLS/mysql/env/bin/mysqld"
}

create() {
    micromamba create --yes --quiet --root-prefix "$1/root" --prefix "$1/env" \
        --override-channels --channel conda-forge mysql-server
    rm -rf "$1/root"
}
