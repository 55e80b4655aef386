# The MinIO server, for the tests that need an S3 store.

obtain() {
    if command -v minio; then return; fi
    if [[ ! -e $TOOLS/minio/.complete ]] && ! command -v micromamba >/dev/null; then
        unavailable "put minio on PATH, or micromamba to install it from conda-forge"
    fi
    install_once minio from_conda_forge
    echo "$TOOLS/minio/env/bin/minio"
}

from_conda_forge() {
    micromamba create --yes --quiet --root-prefix "$1/root" --prefix "$1/env" \
        --override-channels --channel conda-forge minio-server
    rm -rf "$1/root"
}
