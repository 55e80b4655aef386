# A prefix to unpack into /usr/local or ~/.local. Part of scripts/package.

make_tarball() {
    local name
    name=nats-sink-$version-$(uname -m)-linux
    tarball=$out/$name.tar.gz
    tar -czf "$tarball" -C "$prefix" --transform "s,^,$name/," \
        --sort=name --owner=0 --group=0 --mtime="@$SOURCE_DATE_EPOCH" bin share
}

check_tarball() {
    mkdir "$work/local"
    tar -xzf "$tarball" -C "$work/local" --strip-components 1
    check_prefix "$work/local"
}
