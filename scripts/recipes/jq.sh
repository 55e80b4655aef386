# jq and its manual, with which the tests compare our expressions. Other releases have other examples.

obtain() {
    from_conda_forge jq jq=1.8 jq
}
