# The folder of a Python environment with Palantir's SDKs for Foundry and Gotham.

source "$ROOT/scripts/recipes/venv.sh"
REQUIREMENTS=$ROOT/tests/conformance/palantir-requirements.txt
# The tests import a few of their thousands of modules.
export PIP_COMPILE=false
