<!-- For Debian's ClickHouse 18.16. Copy both files to an empty folder, and start it there with
     CLICKHOUSE_PORT set and the argument config-file. -->
<yandex>
    <logger>
        <level>information</level>
        <console>1</console>
    </logger>
    <listen_host>127.0.0.1</listen_host>
    <http_port from_env="CLICKHOUSE_PORT"/>
    <path>./data/</path>
    <tmp_path>./data/tmp/</tmp_path>
    <users_config>users.xml</users_config>
    <default_profile>default</default_profile>
    <mark_cache_size>5368709120</mark_cache_size>
</yandex>
