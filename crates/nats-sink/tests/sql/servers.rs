//! One server of each kind for all tests. It ends with this process, however that ends.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use crate::support::certificates::{Certificate, named};
use crate::support::{database_at, obtain_or_skip, wait_until};

pub const PASSWORD: &str = "dummy p@ss/word";
pub const PACKET_BYTES: usize = 1 << 20;

/// Runs a server until its own input closes, and then removes the folder.
const SUPERVISOR: &str =
    r#"signal=$1; shift; "$@" & read -r _; kill -$signal $!; wait; rm -rf "$PWD""#;

/// Has the accounts `sink`, `reader`, who may not write, and `certified`, who needs a certificate.
/// Its own certificate is for `localhost` only.
pub struct Server {
    pub sink_type: &'static str,
    pub database: &'static str,
    pub port: u16,
    pub folder: PathBuf,
    /// PostgreSQL refuses to run as root.
    owner: Option<u32>,
    supervisor: Option<Child>,
}

pub fn postgres() -> Option<&'static Server> {
    static SERVER: OnceLock<Server> = OnceLock::new();
    shared(&SERVER, "postgres", start_postgres)
}

pub fn mariadb() -> Option<&'static Server> {
    static SERVER: OnceLock<Server> = OnceLock::new();
    shared(&SERVER, "mariadb", |program| {
        let beside = [program.with_file_name(""), program.with_file_name("../bin")];
        let mut installers = beside.into_iter().map(|it| it.join("mariadb-install-db"));
        let installer = installers.find(|path| path.exists()).unwrap();
        start_mysql(
            program,
            &installer,
            "--skip-test-db",
            "--innodb-log-file-size=8M",
        )
    })
}

pub fn mysql() -> Option<&'static Server> {
    static SERVER: OnceLock<Server> = OnceLock::new();
    shared(&SERVER, "mysql", |program| {
        start_mysql(program, program, "--initialize-insecure", "--mysqlx=0")
    })
}

fn shared(
    cell: &'static OnceLock<Server>,
    tool: &str,
    start: impl FnOnce(&Path) -> Server,
) -> Option<&'static Server> {
    cell.get().or_else(|| {
        let program = obtain_or_skip(&[tool])?;
        Some(cell.get_or_init(|| start(&program)))
    })
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn start_postgres(program: &Path) -> Server {
    const NOBODY: u32 = 65_534;
    let mut server = Server::new("postgres", "postgres", is_root().then_some(NOBODY));
    let mut initdb = server.command(&program.with_file_name("initdb"));
    server.run(initdb.args("-D data -U sink -N -E UTF8 --no-locale".split(' ')));
    let setup = format!(
        "ALTER USER sink PASSWORD '{PASSWORD}'\nCREATE USER reader PASSWORD '{PASSWORD}'\n\
         GRANT pg_read_all_data TO reader\nCREATE USER certified SUPERUSER\n"
    );
    let setup = File::open(server.save("setup.sql", setup)).unwrap();
    server.run(
        server
            .command(program)
            .stdin(setup)
            .args(["--single", "-D", "data", "postgres"]),
    );
    let access =
        "hostssl all certified 127.0.0.1/32 cert\nhost all all 127.0.0.1/32 scram-sha-256\n";
    server.save("data/pg_hba.conf", access);
    let settings = format!(
        "-D data -h 127.0.0.1 -p {} -F -l --unix_socket_directories= --shared_buffers=16MB \
         --timezone=GMT --ssl_ca_file=../ca.pem --ssl_cert_file=../server.pem \
         --ssl_key_file=../server.key",
        server.port
    );
    server.keep("QUIT", program, settings.split(' '));
    server
}

fn start_mysql(program: &Path, installer: &Path, install_option: &str, option: &str) -> Server {
    let mut server = Server::new("mysql", "events", None);
    let at = |name: &str| server.folder.join(name).display().to_string();
    let mut common = vec![
        "--no-defaults".to_owned(),
        format!("--datadir={}", at("data")),
        // A server that starts deletes the temporary tables of any other that shares this folder.
        format!("--tmpdir={}", server.folder.display()),
    ];
    let small = "--innodb-buffer-pool-size=32M --innodb-flush-log-at-trx-commit=0 \
                 --skip-innodb-doublewrite --performance-schema=0 --skip-log-bin";
    common.extend(small.split(' ').chain([option]).map(str::to_owned));
    common.extend(is_root().then(|| "--user=root".to_owned()));
    server.run(server.command(installer).args(&common).arg(install_option));
    let account = |(name, rule, rights)| {
        format!(
            "CREATE USER {name}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' {rule};\n\
             GRANT {rights} ON *.* TO {name}@'127.0.0.1' WITH GRANT OPTION;\n"
        )
    };
    let accounts = [
        ("sink", "", "ALL"),
        ("reader", "", "SELECT"),
        ("certified", "REQUIRE X509", "ALL"),
    ];
    server.save(
        "setup.sql",
        accounts.map(account).concat() + "CREATE DATABASE events;\n",
    );
    let files = [
        ("init-file", "setup.sql"),
        ("socket", "socket"),
        ("ssl-ca", "ca.pem"),
        ("ssl-cert", "server.pem"),
        ("ssl-key", "server.key"),
    ];
    common.extend(files.map(|(option, file)| format!("--{option}={}", at(file))));
    // A lax default, which the sink must overrule, and a zone that it must allow for.
    let network = format!(
        "--bind-address=127.0.0.1 --port={} --skip-name-resolve --sql-mode= \
         --default-time-zone=-03:30 --max-allowed-packet={PACKET_BYTES}",
        server.port
    );
    server.keep(
        "KILL",
        program,
        common.iter().map(String::as_str).chain(network.split(' ')),
    );
    server
}

impl Server {
    fn new(sink_type: &'static str, database: &'static str, owner: Option<u32>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            sink_type,
            database,
            port: listener.local_addr().unwrap().port(),
            folder: tempfile::tempdir().unwrap().keep(),
            owner,
            supervisor: None,
        };
        chown(&server.folder, owner, owner).unwrap();
        let authority = Certificate::authority();
        server.save("ca.pem", fs::read(authority.file()).unwrap());
        for (name, hosts) in [("server", &["localhost"][..]), ("certified", &[])] {
            let issued = authority.issue(named(name, hosts));
            server.save(&format!("{name}.pem"), fs::read(issued.file()).unwrap());
            server.save(&format!("{name}.key"), fs::read(issued.key_file()).unwrap());
        }
        server
    }

    /// The test that is first to ask for a server gets it while it still starts.
    pub async fn wait_until_ready(&self) {
        let database = database_at(&self.uri(self.sink_type));
        let what = format!("the database's start. Its log so far: {}", self.log());
        wait_until(&what, async || database.connect().await.is_ok()).await;
    }

    fn save(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, self.owner, self.owner).unwrap();
        path
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin");
        command.current_dir(&self.folder);
        if let Some(owner) = self.owner {
            command.uid(owner).gid(owner);
        }
        let mut log = File::options();
        let log = log.create(true).append(true).open(self.folder.join("log"));
        let log = log.unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        command
    }

    fn run(&self, command: &mut Command) {
        assert!(command.status().unwrap().success(), "{}", self.log());
    }

    fn keep<'a>(&mut self, signal: &str, program: &Path, options: impl Iterator<Item = &'a str>) {
        let mut supervisor = self.command(Path::new("/bin/sh"));
        supervisor
            .args(["-c", SUPERVISOR, "supervisor", signal])
            .arg(program);
        supervisor
            .args(options)
            .stdin(Stdio::piped())
            .process_group(0);
        self.supervisor = Some(supervisor.spawn().unwrap());
    }

    /// PgBouncer in transaction mode, with one session that has run `setup`.
    pub fn behind_pooler(&self, program: &Path, setup: &str) -> Self {
        let mut pooler = Self::new(self.sink_type, self.database, self.owner);
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} connect_query='{setup}'\n[pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = trust\n\
             auth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n",
            self.port, pooler.port
        );
        pooler.save("users", format!("\"sink\" \"{PASSWORD}\"\n"));
        pooler.save("pgbouncer.ini", settings);
        pooler.keep("KILL", program, ["pgbouncer.ini"].into_iter());
        pooler
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }

    /// With the account `sink`.
    pub fn uri(&self, scheme: &str) -> String {
        let (port, database) = (self.port, self.database);
        format!("{scheme}://sink:dummy%20p%40ss%2Fword@127.0.0.1:{port}/{database}")
    }
}
