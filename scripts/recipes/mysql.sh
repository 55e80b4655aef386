# Oracle's MySQL server, which Debian does not package.

obtain() {
    from_conda_forge mysql mysql-server mysqld
}
