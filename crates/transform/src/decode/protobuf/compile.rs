//! From `.proto` files, descriptor sets or a registry's texts to a [`Schema`].

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use prost_reflect::DescriptorPool;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::Schema;

/// A registry gives a name to every schema but the one that was asked for.
const ROOT_NAME: &str = "schema-of-the-message.proto";

impl Schema {
    /// Imports are looked for in `import_paths`, and then beside each file. Paths are absolute.
    pub fn of_files(files: &[PathBuf], import_paths: &[PathBuf]) -> Result<Self, String> {
        let mut pool = pool_of(&mut open_sources(files, import_paths)?)?;
        for set in files.iter().filter(|file| !is_source(file)) {
            let bytes = std::fs::read(set).map_err(|error| error.to_string())?;
            let added = pool.decode_file_descriptor_set(bytes.as_slice());
            added.map_err(|error| {
                format!("its name does not end in .proto, and as a descriptor set: {error}")
            })?;
        }
        Ok(Self::new(&pool, None))
    }

    /// The `.proto` files that [`Self::of_files`] reads, with all that they import.
    pub fn sources(files: &[PathBuf], import_paths: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
        let compiler = open_sources(files, import_paths)?;
        let paths = compiler.files().filter_map(|file| file.path());
        Ok(paths.map(Path::to_owned).collect())
    }

    /// `imports` are texts by the names under which they are imported.
    pub fn of_texts(root: String, imports: Vec<(String, String)>) -> Result<Self, String> {
        let mut texts = HashMap::from_iter(imports);
        texts.insert(ROOT_NAME.to_owned(), root);
        let mut resolver = ChainFileResolver::new();
        resolver.add(Texts(texts));
        resolver.add(GoogleFileResolver::new());
        let mut compiler = Compiler::with_file_resolver(resolver);
        compiler.open_file(ROOT_NAME).map_err(described)?;
        let pool = pool_of(&mut compiler)?;
        Ok(Self::new(&pool, pool.get_file_by_name(ROOT_NAME)))
    }
}

fn is_source(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "proto")
}

fn open_sources(files: &[PathBuf], import_paths: &[PathBuf]) -> Result<Compiler, String> {
    let sources = Vec::from_iter(files.iter().filter(|file| is_source(file)));
    let beside = sources.iter().filter_map(|file| file.parent());
    let folders = import_paths.iter().map(PathBuf::as_path).chain(beside);
    let mut compiler = Compiler::new(folders).map_err(described)?;
    compiler.open_files(&sources).map_err(described)?;
    Ok(compiler)
}

/// The global pool has the well-known types, which an `Any` may hold without an import.
fn pool_of(compiler: &mut Compiler) -> Result<DescriptorPool, String> {
    let set = compiler.include_imports(true).encode_file_descriptor_set();
    let mut pool = DescriptorPool::global();
    let added = pool.decode_file_descriptor_set(set.as_slice());
    added.map_err(|error| error.to_string())?;
    Ok(pool)
}

/// This form of the error has the file, the line and the column.
fn described(error: Error) -> String {
    format!("{error:?}")
}

struct Texts(HashMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        match self.0.get(name) {
            Some(text) => File::from_source(name, text),
            None => Err(Error::file_not_found(name)),
        }
    }
}
