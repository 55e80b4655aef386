# A folder with the `include` and `lib` of OpenSSL, for a machine that has only its libraries.

obtain() {
    [[ -n $(apt_family) ]] || unavailable "install OpenSSL's headers and pkg-config"
    install_once openssl-headers unpack
    echo "$TOOLS/openssl-headers/openssl"
}

unpack() {
    apt_unpack_with_libraries "$1" libssl-dev
    mkdir -p "$1/openssl/include"
    # Debian keeps the headers that depend on the architecture apart.
    cp -R "$1/usr/include/openssl" "$1"/usr/include/*-linux-gnu*/openssl "$1/openssl/include"
    ln -s "$(dirname "$1"/usr/lib/*-linux-gnu*/libssl.so)" "$1/openssl/lib"
}
