# The folder that holds prometheus and promtool.

obtain() {
    local found
    if command -v promtool >/dev/null && found=$(command -v prometheus); then
        dirname "$found"
        return
    fi
    [[ -n $(apt_family) ]] || unavailable "put prometheus and promtool on PATH"
    install_once prometheus unpack
    echo "$TOOLS/prometheus/usr/bin"
}

# Later releases have promtool in a package of its own.
unpack() {
    apt_unpack "$(apt_own_release)" "$1" prometheus
    if [[ ! -e $1/usr/bin/promtool ]]; then apt_unpack "$(apt_own_release)" "$1" promtool; fi
}
