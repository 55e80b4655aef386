//! `--dest-uri` and `--dest-table`.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use nats_sink_sinks::REGISTRY;
use nats_sink_storage::spec::{DatabaseUrls, OpenDatabase};
use nats_sink_storage::sql::{Database, join};
use nats_sink_storage::table::{Identifier, TableName};
use nats_sink_storage::table_store::TableStore;

/// The URI of a database or a file, in a scheme that one of the sinks takes.
#[derive(Clone, Debug)]
pub struct Destination {
    pub(super) kind: Kind,
    /// For a database that runs in this process. Such as `512MB`.
    pub memory_limit: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Database(DatabaseUri),
    Store(Arc<dyn TableStore>),
}

#[derive(Clone, Debug)]
pub(super) struct DatabaseUri {
    sink_type: &'static str,
    pub urls: DatabaseUrls,
    uri: Secret,
    /// `None` for a server.
    file: Option<PathBuf>,
}

impl FromStr for Destination {
    type Err = Reason;

    fn from_str(uri: &str) -> Result<Self, Reason> {
        let (scheme, rest) = uri.split_once("://").unwrap_or_default();
        // What follows a plus names a Python driver.
        let scheme = scheme.split('+').next().unwrap_or_default().to_lowercase();
        let is_meant = |schemes: &[&str]| schemes.contains(&&*scheme);
        let databases = || {
            REGISTRY
                .iter()
                .filter_map(|spec| Some((spec.name, spec.urls?)))
        };
        let stores = || REGISTRY.iter().flat_map(|spec| spec.stores);
        let kind = if let Some((sink_type, urls)) = databases().find(|it| is_meant(it.1.schemes)) {
            let file = match urls.open {
                OpenDatabase::File(_) => Some(file_in(rest)?),
                OpenDatabase::Server(open) => open(uri).map(|_| None)?,
            };
            Kind::Database(DatabaseUri {
                sink_type,
                urls,
                uri: Secret::new(uri.to_owned()),
                file,
            })
        } else if let Some(urls) = stores().find(|it| is_meant(it.schemes)) {
            Kind::Store((urls.open)(uri)?)
        } else {
            let all = databases()
                .map(|it| it.1.schemes)
                .chain(stores().map(|it| it.schemes));
            let starts = join(all, ", ", |schemes| format!("{}://", schemes[0]));
            return Err(format!("must start with one of {starts}").into());
        };
        Ok(Self {
            kind,
            memory_limit: None,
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
    let places = query
        .split('&')
        .filter(|it| names.iter().any(|name| it.starts_with(name)));
    let parts: Vec<_> = base.rsplit('@').take(1).chain(places).collect();
    parts.join("&")
}

impl Destination {
    pub(super) fn merges(&self) -> bool {
        match &self.kind {
            Kind::Database(_) => true,
            Kind::Store(store) => store.facts().merges,
        }
    }

    pub(super) fn takes_nul_in_json(&self) -> bool {
        match &self.kind {
            Kind::Database(found) => found.urls.dialect.takes_nul_in_json(),
            Kind::Store(_) => true,
        }
    }

    /// The default memory budget of a load.
    pub(super) fn budget_bytes(&self, is_streaming: bool) -> usize {
        match &self.kind {
            // A database of rows is as fast with commits of a few thousand.
            Kind::Database(found) if !found.urls.dialect.is_columnar() => 32 << 20,
            // Each commit rewrites a row group, which DuckDB holds several times over.
            Kind::Database(_) if is_streaming => 48 << 20,
            _ => 64 << 20,
        }
    }

    /// Where it is, without the login, and the machine if that place is local to it.
    /// Durable consumers hold a hash of these texts, so their spelling must not change.
    pub(super) fn whereabouts(&self) -> (String, String) {
        let (place, is_local) = match &self.kind {
            Kind::Database(found) => found.place(),
            Kind::Store(store) => {
                let facts = store.facts();
                (facts.place, facts.is_local)
            }
        };
        let machine = is_local.then(nats_sink_net::machine_name);
        (place, machine.unwrap_or_default())
    }

    /// Connects to nothing. Its calls have no deadlines yet.
    pub fn open(&self) -> Result<Arc<dyn Database>, Reason> {
        let Kind::Database(found) = &self.kind else {
            return Err("the URI names no SQL database".into());
        };
        match found.urls.open {
            OpenDatabase::File(open) => {
                let path = found.file.as_deref().ok_or("the URI names no file")?;
                open(path, self.memory_limit.as_deref())
            }
            OpenDatabase::Server(open) => open(found.uri.expose()),
        }
    }

    pub(super) fn table_name(&self, text: &str) -> Result<TableName, Reason> {
        match &self.kind {
            Kind::Database(found) => found.table_name(text),
            Kind::Store(store) if store.facts().is_one_table => Ok(TableName {
                schema: None,
                name: Identifier::new(store.facts().place),
            }),
            Kind::Store(_) => table_name(text, None),
        }
    }
}

impl DatabaseUri {
    /// And whether it is local to this machine.
    fn place(&self) -> (String, bool) {
        let (place, is_local) = match &self.file {
            Some(path) => {
                let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                (path.display().to_string(), true)
            }
            None => {
                let address = address_in(self.uri.expose());
                let local = ["localhost", "127.", "[::1]", "/", "%2F"];
                let is_local = local.iter().any(|start| address.starts_with(start));
                (address, is_local)
            }
        };
        let (initial, rest) = self.sink_type.split_at(1);
        (
            format!("{}{rest} {place}", initial.to_uppercase()),
            is_local,
        )
    }

    fn table_name(&self, text: &str) -> Result<TableName, Reason> {
        let (name, dialect) = (table_name(text, self.file.as_deref())?, self.urls.dialect);
        if let Some(most) = dialect.longest_name_bytes()
            && text.split('.').any(|part| part.len() > most)
        {
            let product = dialect.product();
            return Err(format!("--dest-table: {product} allows {most} bytes in a name").into());
        }
        Ok(name)
    }
}

fn table_name(text: &str, file: Option<&Path>) -> Result<TableName, Reason> {
    let stem = file.and_then(Path::file_stem);
    let is_the_file = |catalog| stem.is_some_and(|stem| stem.eq_ignore_ascii_case(catalog));
    let parts: Vec<_> = text.split('.').collect();
    let (schema, name) = match parts[..] {
        _ if parts.contains(&"") => None,
        [name] => Some((None, name)),
        [schema, name] => Some((Some(schema), name)),
        [catalog, schema, name] if is_the_file(catalog) => Some((Some(schema), name)),
        _ => None,
    }
    .ok_or("--dest-table must be table or schema.table, which may follow the file's name")?;
    Ok(TableName {
        schema: schema.map(Identifier::new),
        name: Identifier::new(name),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(feature = "postgres")]
    fn a_servers_whereabouts_keep_their_spelling_and_leave_out_the_login() {
        let uri = "postgresql://me:secret@db:5/app?password=a%40b&sslmode=disable&options=x";
        let (place, machine) = uri.parse::<Destination>().unwrap().whereabouts();
        assert_eq!((&*place, &*machine), ("Postgres db:5/app&options=x", ""));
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
