//! `--dest-uri` and `--dest-table`, and the little that a load must know of each database.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use nats_sink_sinks::database_at;
use nats_sink_sinks::duckdb::DuckdbFile;
use nats_sink_storage::sql::{Database, Dialect, Identifier, TableName};

/// A `duckdb://`, `sqlite://`, `postgres://`, `postgresql://` or `mysql://` URI.
#[derive(Clone, Debug)]
pub struct Destination {
    kind: Kind,
    place: Place,
    /// Such as `512MB`.
    pub duckdb_memory_limit: Option<String>,
}

#[derive(Clone, Debug)]
enum Place {
    File(PathBuf),
    Server(Secret),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Duckdb,
    Sqlite,
    Postgres,
    Mysql,
}

impl FromStr for Destination {
    type Err = Reason;

    fn from_str(uri: &str) -> Result<Self, Reason> {
        let (scheme, rest) = uri.split_once("://").unwrap_or_default();
        // What follows a plus names a Python driver.
        let kind = match scheme.to_lowercase().split('+').next() {
            Some("duckdb") => Kind::Duckdb,
            Some("sqlite") => Kind::Sqlite,
            Some("postgres" | "postgresql") => Kind::Postgres,
            Some("mysql" | "mariadb") => Kind::Mysql,
            _ => {
                return Err("must start with duckdb://, sqlite://, postgres:// or mysql://".into());
            }
        };
        let place = match kind {
            Kind::Duckdb | Kind::Sqlite => Place::File(file_in(rest)?),
            _ => database_at(uri).map(|_| Place::Server(Secret::new(uri.to_owned())))?,
        };
        Ok(Self {
            kind,
            place,
            duckdb_memory_limit: None,
        })
    }
}

/// ingestr's rule: after three slashes a lone name is relative, and a longer path absolute.
fn file_in(rest: &str) -> Result<PathBuf, Reason> {
    match rest.trim_start_matches('/') {
        "" | ":memory:" => Err("must name a file, because nothing in memory is kept".into()),
        name if name.contains('?') => {
            Err("takes no parameters, and so no ? in a file's name".into())
        }
        name if rest.starts_with('/') && rest[1..].contains('/') => Ok(Path::new("/").join(name)),
        name => Ok(name.into()),
    }
}

/// The hosts and the database of a server's URI, with the parameters that can change either.
fn address_in(uri: &str) -> String {
    let (base, query) = uri.split_once('?').unwrap_or((uri, ""));
    let base = base.split_once("://").map_or(base, |(_, rest)| rest);
    let names = [
        "host=",
        "hostaddr=",
        "port=",
        "dbname=",
        "options=",
        "socket=",
    ];
    let places = (query.split('&')).filter(|it| names.iter().any(|name| it.starts_with(name)));
    let parts: Vec<_> = base.rsplit('@').take(1).chain(places).collect();
    parts.join("&")
}

impl Destination {
    pub(super) fn kind(&self) -> Kind {
        self.kind
    }

    /// Where the database is, without the login, and the machine if that place is local to it.
    pub(super) fn whereabouts(&self) -> (String, String) {
        let (place, is_local) = match &self.place {
            Place::File(path) => {
                let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                (path.display().to_string(), true)
            }
            Place::Server(uri) => {
                let address = address_in(uri.expose());
                let local = ["localhost", "127.", "[::1]", "/", "%2F"];
                let is_local = local.iter().any(|start| address.starts_with(start));
                (address, is_local)
            }
        };
        let machine = is_local.then(nats_sink_net::machine_name);
        (
            format!("{:?} {place}", self.kind),
            machine.unwrap_or_default(),
        )
    }

    /// Connects to nothing.
    pub(super) fn open(&self) -> Result<Arc<dyn Database>, Reason> {
        match &self.place {
            Place::File(path) if self.kind == Kind::Duckdb => {
                let mut file = DuckdbFile::new(path)?;
                file.memory_limit.clone_from(&self.duckdb_memory_limit);
                Ok(Arc::new(file))
            }
            Place::File(path) => database_at(&format!("sqlite:///{}", path.display())),
            Place::Server(uri) => database_at(uri.expose()),
        }
    }

    pub(super) fn table_name(&self, text: &str) -> Result<TableName, Reason> {
        let is_the_file = |catalog: &str| match &self.place {
            Place::File(path) => path
                .file_stem()
                .is_some_and(|stem| stem.eq_ignore_ascii_case(catalog)),
            Place::Server(_) => false,
        };
        let parts: Vec<_> = text.split('.').collect();
        let (schema, name) = match parts[..] {
            _ if parts.contains(&"") => None,
            [name] => Some((None, name)),
            [schema, name] => Some((Some(schema), name)),
            [catalog, schema, name] if is_the_file(catalog) => Some((Some(schema), name)),
            _ => None,
        }
        .ok_or("--dest-table must be table or schema.table, which may follow the file's name")?;
        // PostgreSQL would cut a longer name in silence.
        if self.kind == Kind::Postgres && parts.iter().any(|part| part.len() > 63) {
            return Err("--dest-table: PostgreSQL allows 63 bytes in a name".into());
        }
        Ok(TableName {
            schema: schema.map(Identifier::new),
            name: Identifier::new(name),
        })
    }
}

impl Kind {
    /// The expression for the text at a path in a JSON column. All names are our own.
    pub fn json_text(self, column: &str, keys: &[&str]) -> String {
        match self {
            Self::Duckdb | Self::Sqlite => format!("({column}->>'$.{}')", keys.join(".")),
            Self::Postgres => format!("({column}::json#>>'{{{}}}')", keys.join(",")),
            Self::Mysql => format!(
                "JSON_UNQUOTE(JSON_EXTRACT({column}, '$.{}'))",
                keys.join(".")
            ),
        }
    }

    /// The statements of a transaction after which `staging` is `target`.
    pub fn swap(
        self,
        dialect: &dyn Dialect,
        staging: &TableName,
        target: &TableName,
    ) -> Vec<String> {
        let (from, to) = (dialect.table_name(staging), dialect.table_name(target));
        let drop_target = format!("DROP TABLE IF EXISTS {to}");
        match self {
            Self::Duckdb | Self::Postgres => {
                vec![
                    drop_target,
                    format!(
                        "ALTER TABLE {from} RENAME TO {}",
                        dialect.quote(&target.name)
                    ),
                ]
            }
            Self::Sqlite => vec![
                // Without it, a view of the table fails the rename.
                "PRAGMA legacy_alter_table = ON".into(),
                drop_target,
                format!("ALTER TABLE {from} RENAME TO {to}"),
            ],
            // MySQL commits each of these, so the swap must be one of them.
            Self::Mysql => {
                let old = dialect.table_name(&TableName {
                    name: Identifier::new(format!("{}_old", staging.name)),
                    ..staging.clone()
                });
                vec![
                    format!("CREATE TABLE IF NOT EXISTS {to} LIKE {from}"),
                    format!("RENAME TABLE {to} TO {old}, {from} TO {to}"),
                    format!("DROP TABLE {old}"),
                ]
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_address_leaves_out_the_login() {
        let uri = "postgres://me:secret@db:5/app?password=a@b&sslmode=require&host=other";
        assert_eq!(address_in(uri), "db:5/app&host=other");
    }

    #[test]
    fn paths_follow_ingestrs_rule() {
        for (rest, path) in [
            ("/nats.duckdb", "nats.duckdb"),
            ("/data/nats.duckdb", "/data/nats.duckdb"),
            ("//data/nats.duckdb", "/data/nats.duckdb"),
            ("//nats.duckdb", "/nats.duckdb"),
            ("data/nats.duckdb", "data/nats.duckdb"),
        ] {
            assert_eq!(file_in(rest), Ok(path.into()));
        }
        assert!(
            ["", ":memory:", "/:memory:", "/a.duckdb?x=1"]
                .iter()
                .all(|rest| file_in(rest).is_err())
        );
    }
}
