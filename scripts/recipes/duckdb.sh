# DuckDB's library, in the build that `nats-sink install-duckdb` pins.
# With a VERSION, such as 1.5.6-r.1, it is that version of the same package.

obtain() {
    local platform package
    platform=$(uname -sm | sed 's/Linux /linux-/; s/Darwin /macos-/; s/arm64/aarch64/')
    package=$(awk -v platform="$platform" '$1 == platform { print $2 }' \
        "$ROOT/crates/sinks/src/duckdb/builds.txt")
    [[ -n $package ]] || unavailable "DuckDB has no build for $platform"
    local version=${1:-${package##*@}}
    if [[ ! -e $TOOLS/duckdb-$version/.complete ]] && ! command -v npm >/dev/null; then
        unavailable "DuckDB's library comes through npm, so put npm on PATH"
    fi
    install_once "duckdb-$version" unpack "${package%@*}@$version"
    echo "$TOOLS/duckdb-$version"/libduckdb.*
}

unpack() {
    local package=$1 folder=$2
    npm pack --silent --ignore-scripts --pack-destination "$folder" "$package"
    tar -xzf "$folder"/*.tgz -C "$folder" --strip-components 1
}
