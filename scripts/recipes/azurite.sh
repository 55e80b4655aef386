# Azurite, Microsoft's emulator of Azure Storage. It prints the program that serves blobs.

obtain() {
    local version=3.37.0
    command -v node >/dev/null && command -v npm >/dev/null ||
        unavailable "Azurite needs Node.js, so put node and npm on PATH"
    install_once "azurite-$version" npm install --silent --ignore-scripts --no-audit --no-fund \
        "azurite@$version" --prefix
    echo "$TOOLS/azurite-$version/node_modules/.bin/azurite-blob"
}
