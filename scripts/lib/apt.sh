# Unpacks Debian and Ubuntu packages without installing them. apt gets its own source list, package
# lists and cache, so this needs no root and works where `apt-get update` has never run.

os_release() {
    (source /etc/os-release && echo "${!1:-}")
}

# Prints "debian" or "ubuntu", also on their derivatives, and nothing on other systems.
apt_family() {
    if ! command -v apt-get >/dev/null; then return; fi
    if [[ -n $(os_release UBUNTU_CODENAME) ]]; then echo ubuntu; else echo debian; fi
}

# The release that this machine runs, such as "bookworm".
apt_own_release() {
    local ubuntu
    ubuntu=$(os_release UBUNTU_CODENAME)
    echo "${ubuntu:-$(os_release VERSION_CODENAME)}"
}

# The mirror from which this machine gets its own release.
apt_mirror() {
    apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
        awk -v own="$(apt_own_release)" '
            $2 != "main" { next }
            $1 == own && !exact { exact = $3 }
            $1 ~ /^(oldstable|stable|testing|unstable|sid)$/ && !alias { alias = $3 }
            END { print exact ? exact : alias }'
}

# private_apt FOLDER ARGUMENT...: apt-get as if nothing were installed, with its state in FOLDER.
private_apt() {
    local work=$1
    shift
    apt-get -qq \
        -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=- \
        -o "Dir::State::lists=$work/lists" -o Dir::State::status=/dev/null \
        -o "Dir::Cache=$work/cache" -o Debug::NoLocking=true -o Acquire::Retries=3 "$@"
}

# apt_read_list RELEASE FOLDER: fetches a release's package list and verifies its signature.
apt_read_list() {
    local release=$1 work=$2 family mirror components=main
    family=$(apt_family)
    mirror=$(apt_mirror)
    [[ -n $mirror ]] || fail "apt has no source for this machine's release, $(apt_own_release)"
    if [[ $family == ubuntu ]]; then components="main universe"; fi
    mkdir -p "$work/lists/partial" "$work/cache/archives/partial"
    echo "deb [signed-by=/usr/share/keyrings/$family-archive-keyring.gpg target=Packages]" \
        "$mirror $release $components" >"$work/sources.list"
    private_apt "$work" --error-on=any update ||
        fail "cannot read the package list of $release. Check the network; if apt names a" \
            "missing key, upgrade the package $family-archive-keyring"
}

# apt_unpack RELEASE FOLDER PACKAGE...: unpacks exactly these packages, without their dependencies.
apt_unpack() {
    local release=$1 folder=$2 work=$2/.apt package
    shift 2
    apt_read_list "$release" "$work"
    # Under root, apt downloads as an unprivileged user, which may write only to such folders.
    (cd "$work/lists/partial" && private_apt "$work" download "$@") ||
        fail "cannot download $* from $release"
    for package in "$work"/lists/partial/*.deb; do dpkg -x "$package" "$folder"; done
    rm -rf "$work"
}

# apt_unpack_with_libraries FOLDER PACKAGE...: unpacks packages of the machine's own release with
# all that they depend on, but for the C library, which must match the machine's loader.
apt_unpack_with_libraries() {
    local folder=$1 work=$1/.apt package
    shift
    apt_read_list "$(apt_own_release)" "$work"
    private_apt "$work" --download-only --no-install-recommends install patchelf "$@" ||
        fail "cannot download $*"
    rm "$work"/cache/archives/libc6_*.deb
    for package in "$work"/cache/archives/*.deb; do dpkg -x "$package" "$folder"; done
    rm -rf "$work"
}

# apt_link_libraries FOLDER EXECUTABLE: makes an executable that apt_unpack_with_libraries has
# unpacked find those libraries, even when it is started with an empty environment.
apt_link_libraries() {
    local triplet
    triplet=$(basename "$1"/usr/lib/*-linux-gnu*)
    "$1/usr/bin/patchelf" --force-rpath --set-rpath "$1/usr/lib/$triplet:$1/lib/$triplet" "$2"
}
