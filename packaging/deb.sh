# The Debian package. Part of scripts/package.

UNIT=lib/systemd/system/nats-sink.service

make_deb() {
    local root=$work/deb architecture libraries
    architecture=$(dpkg --print-architecture)
    deb=$out/nats-sink_${version}_$architecture.deb
    mkdir -p "$root"/{DEBIAN,etc/nats-sink}
    cp -R "$prefix" "$root/usr"
    gzip -9n "$root"/usr/share/man/man1/*
    mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
    cp LICENSE "$root/usr/share/doc/nats-sink/copyright"
    install -D -m 644 deploy/systemd/nats-sink.service "$root/usr/$UNIT"
    install packaging/deb/{postinst,prerm,postrm} "$root/DEBIAN"
    libraries=$(needed_libraries "$root"/usr/bin/*)
    cat - packaging/deb/control >"$root/DEBIAN/control" <<FIELDS
Package: nats-sink
Version: $version
Architecture: $architecture
Maintainer: $(git log -1 --format='%an <%ae>')
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: $libraries, passwd
FIELDS
    SOURCE_DATE_EPOCH=$SOURCE_DATE_EPOCH dpkg-deb --root-owner-group -Zxz -z3 --build "$root" "$deb"
}

# dpkg-shlibdeps works only in a folder that looks like a source package.
needed_libraries() (
    mkdir -p "$work/source/debian"
    cd "$work/source"
    : >debian/control
    dpkg-shlibdeps -O "$@" | sed 's/^shlibs:Depends=//'
)

# Installs into a root of its own. The package's scripts see that as DPKG_ROOT, and leave this
# machine's users and services alone.
check_deb() {
    local root=$work/root
    local dpkg=(fakeroot dpkg --root="$root" --log="$work/dpkg.log" --path-include='*'
        --force-script-chrootless --force-depends --force-bad-path)
    if ((EUID == 0)); then dpkg=("${dpkg[@]:1}"); fi
    mkdir -p "$root"/{etc,var/lib/dpkg}
    touch "$root"/etc/{passwd,group}
    dpkg-deb --field "$deb" Depends | grep libc6
    "${dpkg[@]}" --install "$deb"
    check_prefix "$root/usr"
    [[ -x $root$(sed -n 's/^ExecStart=\([^ ]*\).*/\1/p' "$root/usr/$UNIT") ]]
    grep "^$(sed -n 's/^User=//p' "$root/usr/$UNIT"):" "$root/etc/passwd"
    verify_unit "$root"

    echo "An upgrade and a purge must keep the records:"
    install -D /dev/null "$root/var/lib/nats-sink/record"
    "${dpkg[@]}" --install "$deb"
    "${dpkg[@]}" --purge nats-sink
    [[ -e $root/var/lib/nats-sink/record && ! -e $root/usr/bin/nats-sink ]] ||
        fail "the purge removed a record, or left an executable"
}

verify_unit() {
    command -v systemd-analyze >/dev/null || { echo "SKIP the unit: systemd is not installed" && return; }
    sed "s,^ExecStart=,&$1," "$1/usr/$UNIT" >"$work/nats-sink.service"
    systemd-analyze verify "$work/nats-sink.service"
}
