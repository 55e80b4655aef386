# from_conda_forge NAME PACKAGE PROGRAM: installs a package into .tools/NAME, and prints the path of
# one of its programs.
from_conda_forge() {
    local name=$1 package=$2 program=$3
    if [[ ! -e $TOOLS/$name/.complete ]] && ! command -v micromamba >/dev/null; then
        unavailable "$package comes from conda-forge, so put micromamba on PATH"
    fi
    install_once "$name" create_conda_environment "$package"
    echo "$TOOLS/$name/env/bin/$program"
}

create_conda_environment() {
    micromamba create --yes --quiet --root-prefix "$2/root" --prefix "$2/env" \
        --override-channels --channel conda-forge "$1"
    rm -rf "$2/root"
}
