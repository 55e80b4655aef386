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

# apt_unpack RELEASE FOLDER PACKAGE...: unpacks exactly these packages, without their dependencies.
apt_unpack() {
    local release=$1 folder=$2 work=$2/.apt family mirror components=main package
    shift 2
    family=$(apt_family)
    mirror=$(apt_mirror)
    [[ -n $mirror ]] || fail "apt has no source for $(apt_own_release), so $* cannot be fetched"
    if [[ $family == ubuntu ]]; then components="main universe"; fi

    mkdir -p "$work/lists/partial" "$work/cache/archives/partial"
    echo "deb [signed-by=/usr/share/keyrings/$family-archive-keyring.gpg target=Packages]" \
        "$mirror $release $components" >"$work/sources.list"
    local apt=(
        apt-get -qq
        -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=-
        -o "Dir::State::lists=$work/lists" -o Dir::State::status=/dev/null
        -o "Dir::Cache=$work/cache" -o Acquire::Retries=3
    )
    "${apt[@]}" --error-on=any update ||
        fail "cannot read the package list of $release. Check the network; if apt names a" \
            "missing key, upgrade the package $family-archive-keyring"
    (cd "$work" && "${apt[@]}" download "$@") || fail "cannot download $* from $release"
    for package in "$work"/*.deb; do dpkg -x "$package" "$folder"; done
    rm -rf "$work"
}
