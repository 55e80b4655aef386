//! Changes to a table's columns, which several workers may ask for at once.

use super::{Capacity, Connection, DbError, Description, Dialect, StoredColumn};
use crate::table::fields::{Digits, FieldType, Value};
use crate::table::{Column, Identifier, Role, Table};

/// Every number of so many digits fits in 64 bits.
const INTEGER_DIGITS: i64 = 18;

/// Adds `column` to `table`, which has its real name. Another worker may have been first, with a
/// type of its own choice, so the caller must describe the table again.
pub async fn add_column(
    connection: &mut dyn Connection,
    table: &Table,
    column: &Column,
) -> Result<(), DbError> {
    let has_it = |found: &Description| found.column(&column.name).is_some();
    let statement = connection.dialect().add_column(table, column);
    create(connection, &statement, table, has_it).await?;
    tracing::info!("added the column {} to {}", column.name, table.name);
    Ok(())
}

/// A failure is none if another worker has just made the same.
pub(super) async fn create(
    connection: &mut dyn Connection,
    statement: &str,
    table: &Table,
    is_made: impl Fn(&Description) -> bool,
) -> Result<(), DbError> {
    let Err(cause) = connection.execute(statement).await else {
        return Ok(());
    };
    match connection.describe(&table.name).await {
        Ok(Some(found)) if is_made(&found) => Ok(()),
        _ => Err(cause),
    }
}

/// Makes an integer or decimal column of `table`, which has its real name, take numbers with so
/// many digits before and after the point, besides all that it takes now. False if it cannot: the
/// column is of another type or in a key, or would need more digits than the database has.
///
/// The type is chosen under a lock, or a worker could undo what another has just widened.
pub async fn widen_column(
    connection: &mut dyn Connection,
    table: &Table,
    name: &Identifier,
    (whole, scale): (u8, u8),
) -> Result<bool, DbError> {
    let (lock, unlock) = connection.dialect().definition_lock(&table.name);
    connection.begin().await?;
    let needed = (whole.into(), scale.into());
    let widened = match widen(connection, table, name, needed, lock).await {
        Ok(is_wide) => connection.commit().await.map(|()| is_wide),
        failure => failure,
    };
    if widened.is_err() {
        drop(connection.rollback().await);
    }
    if let Some(unlock) = &unlock {
        connection.execute(unlock).await?;
    }
    widened
}

async fn widen(
    connection: &mut dyn Connection,
    table: &Table,
    name: &Identifier,
    needed: (i64, i64),
    lock: Option<String>,
) -> Result<bool, DbError> {
    if let Some(lock) = lock {
        connection.execute(&lock).await?;
    }
    let found = connection.describe(&table.name).await?;
    let found = found.ok_or_else(|| DbError::changed(table))?;
    let stored = found.column(name).ok_or_else(|| DbError::changed(table))?;
    let Some(held) = stored.digits() else {
        return Ok(stored.capacity == Capacity::Any);
    };
    let (whole, scale) = (held.0.max(needed.0), held.1.max(needed.1));
    let is_integer = matches!(stored.capacity, Capacity::Integer { .. });
    // An integer column takes only some of the numbers that are as long as its largest.
    if (whole, scale) == held && (!is_integer || needed.0 < held.0) {
        return Ok(true);
    }
    let decimal = decimal_of((whole, scale), connection.dialect());
    let kind = match decimal.filter(|_| may_change(&found, stored, connection.dialect())) {
        None => return Ok(false),
        Some(_) if is_integer && scale == 0 && whole <= INTEGER_DIGITS => FieldType::Integer,
        Some((precision, scale)) => FieldType::Decimal { precision, scale },
    };
    let column = Column::new(Identifier::new(&stored.name), kind, Role::Field);
    let Some(statement) = connection.dialect().change_type(table, &column, &found) else {
        return Ok(false);
    };
    connection.execute(&statement).await?;
    tracing::info!("widened the column {name} of {} to {kind}", table.name);
    Ok(true)
}

/// The digits before and after the point to ask of [`widen_column`] for a number.
/// They leave room for more, because each widening may rewrite the table.
pub(super) fn wider_digits(
    found: &Description,
    stored: &StoredColumn,
    number: &Value,
    dialect: &dyn Dialect,
) -> Option<(u8, u8)> {
    let digits = Digits::parse(&number.to_text()?)?;
    let needed = (digits.whole_digits(), digits.decimals());
    let held = stored
        .digits()
        .filter(|_| may_change(found, stored, dialect))?;
    let (whole, scale) = (held.0.max(needed.0), held.1.max(needed.1));
    if let Some((precision, decimals)) = dialect.sole_widening(stored) {
        let fits = whole <= (precision - decimals).into() && scale <= decimals.into();
        return fits.then_some((precision - decimals, decimals));
    }
    let step = |digits: i64, grows: bool, steps: [i64; 3]| {
        let mut steps = steps.into_iter();
        steps
            .find(|step| grows && *step >= digits)
            .unwrap_or(digits)
    };
    let roomy = (
        step(
            whole,
            whole > held.0 || scale == 0,
            [INTEGER_DIGITS, 28, 38],
        ),
        step(scale, scale > held.1, [4, 9, 19]),
    );
    let (precision, scale) = decimal_of(roomy, dialect).or(decimal_of((whole, scale), dialect))?;
    Some((precision - scale, scale))
}

/// The precision and the scale for so many digits before and after the point, if there is such a type.
fn decimal_of((whole, scale): (i64, i64), dialect: &dyn Dialect) -> Option<(u8, u8)> {
    let (most_digits, most_decimals) = dialect.widest_decimal()?;
    let (precision, scale) = (u8::try_from(whole + scale).ok()?, u8::try_from(scale).ok()?);
    (precision <= most_digits && scale <= most_decimals.min(precision))
        .then_some((precision, scale))
}

/// A type such as a domain, `money` or an unsigned integer has rules that a plain one would lose.
fn may_change(found: &Description, stored: &StoredColumn, dialect: &dyn Dialect) -> bool {
    #[rustfmt::skip]
    const PLAIN: [&str; 9] = [
        "tinyint", "smallint", "mediumint", "int", "integer", "bigint", "decimal", "numeric", "number",
    ];
    let declared = stored.type_name.to_ascii_lowercase();
    let stem = declared.split('(').next().unwrap_or_default();
    let is_plain = (PLAIN.contains(&stem) && !declared.contains("unsigned"))
        || dialect.sole_widening(stored).is_some();
    let is_in_key = found
        .unique_keys
        .iter()
        .flatten()
        .any(|it| *it == stored.name);
    is_plain && !(is_in_key || stored.is_counter || stored.is_generated || found.is_view)
}
