//! The part of DuckDB's C API that we call, behind safe types. Each signature is that of
//! `duckdb.h`, which has kept them since version 1.1.
#![allow(unsafe_code, reason = "a foreign interface")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::ControlFlow;
use std::path::Path;
use std::ptr::{null, null_mut};

type Handle = *mut c_void;
/// Zero is success.
type State = u32;

/// `duckdb_result`: six words, which only DuckDB reads.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct RawResult([u64; 6]);

/// `duckdb_string_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct RawString([u64; 2]);

/// `duckdb_timestamp`: microseconds since 1970.
#[repr(C)]
struct RawTimestamp(i64);

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $output:ty)?;)*) => {
        /// A loaded DuckDB.
        pub(super) struct Library {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $output)?,)*
        }

        impl Library {
            pub fn load(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: the file is the DuckDB that the user installed. It is never unloaded,
                // because its threads and the pointers below would outlive it.
                let library = Box::leak(Box::new(unsafe { libloading::Library::new(path) }?));
                Ok(Self {
                    // SAFETY: the field's type is the function's signature.
                    $($name: *unsafe { library.get(concat!("duckdb_", stringify!($name))) }?,)*
                })
            }
        }
    };
}

functions! {
    library_version() -> *const c_char;
    free(*mut c_void);
    create_config(*mut Handle) -> State;
    set_config(Handle, *const c_char, *const c_char) -> State;
    destroy_config(*mut Handle);
    open_ext(*const c_char, *mut Handle, Handle, *mut *mut c_char) -> State;
    close(*mut Handle);
    connect(Handle, *mut Handle) -> State;
    disconnect(*mut Handle);
    query(Handle, *const c_char, *mut RawResult) -> State;
    result_error(*mut RawResult) -> *const c_char;
    destroy_result(*mut RawResult);
    prepare(Handle, *const c_char, *mut Handle) -> State;
    prepare_error(Handle) -> *const c_char;
    bind_null(Handle, u64) -> State;
    bind_varchar_length(Handle, u64, *const c_char, u64) -> State;
    execute_prepared_streaming(Handle, *mut RawResult) -> State;
    destroy_prepare(*mut Handle);
    fetch_chunk(RawResult) -> Handle;
    data_chunk_get_size(Handle) -> u64;
    data_chunk_get_column_count(Handle) -> u64;
    data_chunk_get_vector(Handle, u64) -> Handle;
    destroy_data_chunk(*mut Handle);
    vector_get_data(Handle) -> *mut RawString;
    vector_get_validity(Handle) -> *mut u64;
    validity_row_is_valid(*mut u64, u64) -> bool;
    string_t_length(RawString) -> u32;
    string_t_data(*mut RawString) -> *const c_char;
    appender_create(Handle, *const c_char, *const c_char, *mut Handle) -> State;
    append_null(Handle) -> State;
    append_bool(Handle, bool) -> State;
    append_int64(Handle, i64) -> State;
    append_double(Handle, f64) -> State;
    append_timestamp(Handle, RawTimestamp) -> State;
    append_varchar_length(Handle, *const c_char, u64) -> State;
    appender_end_row(Handle) -> State;
    appender_flush(Handle) -> State;
    appender_error(Handle) -> *const c_char;
    appender_destroy(*mut Handle) -> State;
}

/// DuckDB's own words, such as `Catalog Error: ...`. They may quote a stored value.
pub(super) struct Error(pub String);

/// # Safety
/// `text` is null, or a C string that is alive.
unsafe fn copied(text: *const c_char) -> Option<String> {
    if text.is_null() {
        return None;
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(text) };
    Some(text.to_string_lossy().into_owned())
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString, Error> {
    CString::new(text).map_err(|_| Error("Parser Error: a name or path holds a NUL".into()))
}

fn failure(message: Option<String>) -> Error {
    Error(message.unwrap_or_else(|| "DuckDB gave no reason".into()))
}

impl Library {
    /// Such as `v2.0.0`.
    pub fn version(&self) -> String {
        // SAFETY: the text is static.
        unsafe { copied((self.library_version)()) }.unwrap_or_default()
    }

    /// # Safety
    /// `chunk` is alive, and all its columns are `VARCHAR`.
    unsafe fn read_rows(&self, chunk: Handle, each: &mut EachRow<'_>) -> ControlFlow<()> {
        // SAFETY: rows and columns are within the chunk's counts, and null cells are not read.
        unsafe {
            let cell = |column, row| {
                let vector = (self.data_chunk_get_vector)(chunk, column);
                (self.validity_row_is_valid)((self.vector_get_validity)(vector), row).then(|| {
                    let string = (self.vector_get_data)(vector).add(row as usize);
                    let length = (self.string_t_length)(*string) as usize;
                    let bytes =
                        std::slice::from_raw_parts((self.string_t_data)(string).cast(), length);
                    String::from_utf8_lossy(bytes).into_owned()
                })
            };
            let columns = (self.data_chunk_get_column_count)(chunk);
            (0..(self.data_chunk_get_size)(chunk))
                .try_for_each(|row| each((0..columns).map(|column| cell(column, row)).collect()))
        }
    }
}

pub(super) type EachRow<'a> = dyn FnMut(Vec<Option<String>>) -> ControlFlow<()> + 'a;

/// A DuckDB in memory, with one connection. Dropping it rolls back, and unlocks attached files.
pub(super) struct Instance {
    library: &'static Library,
    database: Handle,
    connection: Handle,
}

// SAFETY: DuckDB's handles are not tied to a thread, and every call takes `&mut self`.
unsafe impl Send for Instance {}

impl Instance {
    pub fn open(library: &'static Library, options: &[(&str, &str)]) -> Result<Self, Error> {
        let pair = |(name, value): &(&str, &str)| Ok((c_string(*name)?, c_string(*value)?));
        let options: Vec<_> = options.iter().map(pair).collect::<Result<_, Error>>()?;
        let mut opened = Self {
            library,
            database: null_mut(),
            connection: null_mut(),
        };
        let (mut config, mut message) = (null_mut(), null_mut());
        // SAFETY: the strings outlive the calls. The config is destroyed once, the message is
        // freed once, and `opened` closes whichever handles it has by then.
        unsafe {
            (library.create_config)(&raw mut config);
            let refused = options.iter().find(|(name, value)| {
                (library.set_config)(config, name.as_ptr(), value.as_ptr()) != 0
            });
            let is_open = refused.is_none() && {
                let database = &raw mut opened.database;
                (library.open_ext)(null(), database, config, &raw mut message) == 0
            };
            (library.destroy_config)(&raw mut config);
            if let Some((name, value)) = refused {
                return Err(Error(format!(
                    "Settings Error: {name:?} cannot be {value:?}"
                )));
            }
            if !is_open || (library.connect)(opened.database, &raw mut opened.connection) != 0 {
                let error = failure(copied(message));
                (library.free)(message.cast());
                return Err(error);
            }
        }
        Ok(opened)
    }

    pub fn execute(&mut self, statements: &str) -> Result<(), Error> {
        let (library, statements) = (self.library, c_string(statements)?);
        let mut result = RawResult::default();
        // SAFETY: the connection is open, and the result is destroyed once, after its last use.
        unsafe {
            let state = (library.query)(self.connection, statements.as_ptr(), &raw mut result);
            let error = (state != 0).then(|| copied((library.result_error)(&raw mut result)));
            (library.destroy_result)(&raw mut result);
            error.map(failure).map_or(Ok(()), Err)
        }
    }

    /// Parameters are text, which DuckDB converts. A row is its cells as text, and then the names
    /// of their types.
    pub fn select(
        &mut self,
        query: &str,
        parameters: &[Option<String>],
        each: &mut EachRow<'_>,
    ) -> Result<(), Error> {
        let query = c_string(format!(
            "SELECT CAST(COLUMNS(*) AS VARCHAR), typeof(COLUMNS(*)) FROM ({query})"
        ))?;
        let (library, mut statement, mut result) = (self.library, null_mut(), RawResult::default());
        // SAFETY: the connection is open, every column is VARCHAR, and the statement,
        // the result and each chunk are destroyed once, after their last use.
        unsafe {
            let is_bound = (library.prepare)(self.connection, query.as_ptr(), &raw mut statement)
                == 0
                && (1..).zip(parameters).all(|(number, value)| {
                    0 == match value {
                        Some(text) => (library.bind_varchar_length)(
                            statement,
                            number,
                            text.as_ptr().cast(),
                            text.len() as u64,
                        ),
                        None => (library.bind_null)(statement, number),
                    }
                });
            let is_running =
                is_bound && (library.execute_prepared_streaming)(statement, &raw mut result) == 0;
            let mut is_wanted = is_running;
            while is_wanted {
                let mut chunk = (library.fetch_chunk)(result);
                is_wanted = !chunk.is_null() && library.read_rows(chunk, each).is_continue();
                (library.destroy_data_chunk)(&raw mut chunk);
            }
            let message = copied(if is_bound {
                (library.result_error)(&raw mut result)
            } else {
                (library.prepare_error)(statement)
            });
            (library.destroy_result)(&raw mut result);
            (library.destroy_prepare)(&raw mut statement);
            match message {
                None if is_running => Ok(()),
                message => Err(failure(message)),
            }
        }
    }

    /// Its cells as text, without those that are null.
    pub fn first_row(&mut self, query: &str) -> Result<Vec<String>, Error> {
        let mut cells = Vec::new();
        self.select(query, &[], &mut |mut row| {
            row.truncate(row.len() / 2);
            cells.extend(row.into_iter().flatten());
            ControlFlow::Break(())
        })?;
        Ok(cells)
    }

    /// Starts to add rows to a temporary table.
    pub fn appender(&mut self, table: &str) -> Result<Appender<'_>, Error> {
        let (table, mut handle) = (c_string(table)?, null_mut());
        let create = self.library.appender_create;
        // SAFETY: the connection is open, and the appender borrows it. It must be destroyed even
        // if this fails.
        let state = unsafe { create(self.connection, null(), table.as_ptr(), &raw mut handle) };
        let appender = Appender {
            instance: self,
            handle,
        };
        appender.checked(state).map(|()| appender)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: both accept a null handle, and nothing uses them afterwards.
        unsafe {
            (self.library.disconnect)(&raw mut self.connection);
            (self.library.close)(&raw mut self.database);
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    EpochMicros(i64),
    Text(&'a str),
}

pub(super) struct Appender<'a> {
    instance: &'a mut Instance,
    handle: Handle,
}

impl Appender<'_> {
    pub fn push(&mut self, cell: Cell<'_>) -> Result<(), Error> {
        let (library, handle) = (self.instance.library, self.handle);
        // SAFETY: the appender is alive, and DuckDB copies the text before it returns.
        self.checked(unsafe {
            match cell {
                Cell::Null => (library.append_null)(handle),
                Cell::Boolean(value) => (library.append_bool)(handle, value),
                Cell::Integer(value) => (library.append_int64)(handle, value),
                Cell::Float(value) => (library.append_double)(handle, value),
                Cell::EpochMicros(time) => (library.append_timestamp)(handle, RawTimestamp(time)),
                Cell::Text(text) => {
                    (library.append_varchar_length)(handle, text.as_ptr().cast(), text.len() as u64)
                }
            }
        })
    }

    pub fn end_row(&mut self) -> Result<(), Error> {
        // SAFETY: the appender is alive.
        self.checked(unsafe { (self.instance.library.appender_end_row)(self.handle) })
    }

    /// Dropping it would flush too, but hide the error.
    pub fn finish(self) -> Result<(), Error> {
        // SAFETY: the appender is alive.
        self.checked(unsafe { (self.instance.library.appender_flush)(self.handle) })
    }

    fn checked(&self, state: State) -> Result<(), Error> {
        if state == 0 {
            return Ok(());
        }
        // SAFETY: it accepts a null handle, and the text lives as long as the appender.
        Err(failure(unsafe {
            copied((self.instance.library.appender_error)(self.handle))
        }))
    }
}

impl Drop for Appender<'_> {
    fn drop(&mut self) {
        // SAFETY: it accepts a null handle, and nothing uses the handle afterwards.
        unsafe { (self.instance.library.appender_destroy)(&raw mut self.handle) };
    }
}
