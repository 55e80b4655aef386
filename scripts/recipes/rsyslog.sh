# A folder with rsyslog unpacked in it: usr/sbin/rsyslogd, and its modules under usr/lib.

obtain() {
    [[ -n $(apt_family) ]] || unavailable "rsyslog is taken from Debian's or Ubuntu's packages"
    install_once rsyslog unpack
    echo "$TOOLS/rsyslog"
}

unpack() {
    apt_unpack_with_libraries "$1" rsyslog
    apt_link_libraries "$1" "$1/usr/sbin/rsyslogd"
}
