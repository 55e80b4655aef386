# SeaweedFS, whose Iceberg catalog takes requests that are signed with SigV4.

obtain() {
    from_conda_forge seaweedfs seaweedfs=4.18 weed
}
