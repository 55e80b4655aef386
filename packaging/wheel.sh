# A wheel that holds the three executables and no Python. Part of scripts/package.
# The connector stays out: a manylinux wheel may not need the system's OpenSSL.

make_wheel() {
    local name=nats_sink-$version tag
    local root=$work/wheel programs=("${PROGRAMS[@]/#/$prefix/bin/}")
    tag=py3-none-manylinux_2_$(newest_glibc_needed "${programs[@]}")_$(uname -m)
    wheel=$out/$name-$tag.whl
    install -D -t "$root/$name.data/scripts" "${programs[@]}"
    install -D -m 644 -t "$root/$name.dist-info/licenses" \
        "$prefix"/share/doc/nats-sink/{LICENSE,THIRD-PARTY-LICENSES}
    cat >"$root/$name.dist-info/WHEEL" <<FIELDS
Wheel-Version: 1.0
Generator: nats-sink
Root-Is-Purelib: false
Tag: $tag
FIELDS
    cat - README.md >"$root/$name.dist-info/METADATA" <<FIELDS
Metadata-Version: 2.4
Name: nats-sink
Version: $version
Summary: $(sed -n 's/^description = "\(.*\)"/\1/p' crates/nats-sink/Cargo.toml)
License-Expression: Apache-2.0
License-File: LICENSE
License-File: THIRD-PARTY-LICENSES
Description-Content-Type: text/markdown

FIELDS
    SOURCE_DATE_EPOCH=$SOURCE_DATE_EPOCH "$(scripts/obtain venv wheel)/bin/wheel" pack "$root" --dest-dir "$out"
}

# The minor version, such as 34 for glibc 2.34.
newest_glibc_needed() {
    objdump -p "$@" | sed -n 's/.*GLIBC_2\.\([0-9]*\).*/\1/p' | sort -n | tail -1
}

check_wheel() {
    "$python" -m venv --without-pip "$work/venv"
    "$python" -m pip --python "$work/venv/bin/python" install --quiet --no-index "$wheel"
    (
        source "$work/venv/bin/activate"
        [[ $(command -v nats-sink) == "$work/venv/bin/nats-sink" ]]
    )
    drain_with "$work/venv/bin"
}
