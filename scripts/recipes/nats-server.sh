# nats-server 2.10 or later, or exactly the minor version that is asked for.

obtain() {
    local wanted=${1:-} found release
    if found=$(PATH=$PATH:/usr/sbin command -v nats-server) && suits "$found" "$wanted"; then
        echo "$found"
        return
    fi
    case $(apt_family):$wanted in
        debian:2.9) release=bookworm ;;
        debian: | debian:2.10) release=trixie ;;
        debian:2.15) release=forky ;;
        ubuntu: | ubuntu:2.10) release=noble ;;
        *:) unavailable "put nats-server 2.10 or later on PATH (macOS: brew install nats-server)" ;;
        *:2.9 | *:2.10 | *:2.15) unavailable "this system has no package of nats-server $wanted" ;;
        *) fail "nats-server $wanted has no recipe; choose 2.9, 2.10 or 2.15" ;;
    esac
    install_once "nats-server-$release" unpack "$release"
    found=$TOOLS/nats-server-$release/usr/sbin/nats-server
    suits "$found" "$wanted" ||
        fail "$release has $("$found" --version); put version ${wanted:-2.10 or later} on PATH"
    echo "$found"
}

unpack() {
    apt_unpack "$1" "$2" nats-server
}

# suits EXECUTABLE [MINOR_VERSION]
suits() {
    [[ $("$1" --version) =~ v([0-9]+)\.([0-9]+) ]] || return 1
    local major=${BASH_REMATCH[1]} minor=${BASH_REMATCH[2]}
    if [[ -n $2 ]]; then [[ $major.$minor == "$2" ]]; else ((major > 2 || minor >= 10)); fi
}
