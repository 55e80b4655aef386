# The examples/ folder from the source package of nats-sinks, in the version that the tests pin.

obtain() {
    local pin
    pin=$(grep '^nats-sinks==' "$ROOT/tests/requirements.txt")
    install_once "nats-sinks-${pin#*==}" unpack "$pin"
    echo "$TOOLS/nats-sinks-${pin#*==}/examples"
}

unpack() {
    local pin=$1 folder=$2 venv
    venv=$("$ROOT/scripts/obtain" venv)
    "$venv/bin/python" -m pip download --quiet --no-deps --no-binary nats-sinks --dest "$folder" "$pin"
    tar -xzf "$folder"/*.tar.gz -C "$folder" --strip-components 1 "nats_sinks-${pin#*==}/examples"
    rm "$folder"/*.tar.gz
}
