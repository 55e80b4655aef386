//! Fields that follow the payload's top-level keys, whatever stores them.
//!
//! A store says which columns it has, and [`Fields::with_columns`] makes a field of each. A key that
//! finds none is a [`Stray`], for which the store may add a column of its [`first_type`].

mod config;
mod first_type;
mod ignored;
mod members;
mod names;

pub use self::config::AutoConfig;
pub use self::first_type::{Outlook, first_type};
pub use self::ignored::{IgnoredKeys, shortened};
pub(super) use self::members::Members;
pub use self::members::{Stray, Unplaced};
pub use self::names::forms_of;
use self::names::{KeyIndex, Target, path_to, usual_spellings};
use super::{
    DeclaredType, FieldConfig, FieldName, FieldSource, FieldSources, FieldType, Fields, Step,
};

/// A column that a key may fill.
#[derive(Clone, Debug, PartialEq)]
pub struct AutoColumn {
    pub name: FieldName,
    pub declared: DeclaredType,
    /// False where its values are only spelt as text, so that `""` means null.
    pub takes_empty_text: bool,
}

/// What [`Fields`] with `"auto"` know of their store.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Auto {
    pub config: AutoConfig,
    /// The position of the first field that the config does not list.
    pub first: usize,
    /// It reads what `@` names, and not what `$` does.
    pub of_elements: bool,
    /// The store may widen its columns.
    is_elastic: bool,
    /// One for each field from the first on. `None` is a part of the key that has no column yet.
    columns: Vec<Option<AutoColumn>>,
    index: KeyIndex,
}

impl Auto {
    pub fn new(config: AutoConfig, first: usize) -> Self {
        Self {
            config,
            first,
            of_elements: false,
            is_elastic: false,
            columns: Vec::new(),
            index: KeyIndex::default(),
        }
    }

    fn field(&self, name: &FieldName, column: Option<&AutoColumn>) -> FieldConfig {
        let source = |key: &str| {
            if self.of_elements {
                FieldSource::Element(path_to(key))
            } else {
                FieldSource::Payload(path_to(key))
            }
        };
        let declared = column.map_or(FieldType::Text.into(), |it| it.declared);
        let mut field = FieldConfig::new(name.clone(), source(name), declared);
        field.in_clear = self.config.in_clear;
        if column.is_none() {
            // A check of the config must see where the key may come from.
            let spellings = usual_spellings(name);
            field.from = FieldSources(spellings.iter().map(|it| source(it)).collect());
        }
        field
    }
}

impl Fields {
    /// `None` unless the list has `"auto"`.
    pub fn auto(&self) -> Option<&AutoConfig> {
        self.auto.as_ref().map(|auto| &auto.config)
    }

    pub fn gives_no_column(&self) -> bool {
        self.is_empty() && self.auto.is_none()
    }

    /// Whether the field at this position may give numbers that its column must be widened for.
    pub fn is_elastic(&self, position: usize) -> bool {
        self.auto
            .as_ref()
            .is_some_and(|auto| auto.is_elastic && position >= auto.first)
    }

    /// Whether `"auto"` would store this key, in a column that it has or in a new one.
    pub fn auto_takes(&self, key: &str) -> bool {
        let takes = |auto: &Auto| match auto.index.find(key, &mut String::new()) {
            Some((target, _)) => matches!(target, Target::Column(_)),
            None => auto.is_elastic,
        };
        self.auto.as_ref().is_some_and(takes)
    }

    /// Those that the config lists. They come before those of `"auto"`.
    pub fn listed(&self) -> &[FieldConfig] {
        &self[..self.auto.as_ref().map_or(self.len(), |auto| auto.first)]
    }

    /// Makes `"auto"` read the element that a row is made of.
    pub fn follow_elements(&mut self) {
        if let Some(auto) = &mut self.auto {
            auto.of_elements = true;
        }
    }

    /// The position of a field for the key. If none has this name, `"auto"` gets one, which awaits
    /// its column.
    pub fn position_for_key(&mut self, name: &str) -> Option<usize> {
        if let Some(position) = self.position(name) {
            return Some(position);
        }
        if self.keys_of_listed().any(|key| key == name) {
            return None;
        }
        self.push_auto(&FieldName::new(name).ok()?, None)
    }

    /// The parts of the key for which the store has no column.
    pub fn awaited(&self) -> impl Iterator<Item = &FieldConfig> {
        let columns = self.auto.iter().flat_map(|auto| &auto.columns);
        let fields = self[self.listed().len()..].iter().zip(columns);
        fields.filter_map(|(field, column)| column.is_none().then_some(field))
    }

    /// The config's fields, and one for each of `columns` that `"auto"` may fill. The parts of the
    /// key keep their positions, and take the names of their columns. `taken` are the names of the
    /// store's other columns.
    ///
    /// With `is_elastic`, a number that does not fit its field is given as a float or as text, for
    /// the store to widen its column or refuse it.
    pub fn with_columns(
        &self,
        columns: &[AutoColumn],
        taken: &[&str],
        is_elastic: bool,
    ) -> Result<Self, &'static str> {
        let Some(auto) = &self.auto else {
            return Ok(self.clone());
        };
        let mut fields = Self::default();
        for field in self.listed() {
            fields.push(field.clone())?;
        }
        fields.auto = Some(Auto {
            is_elastic,
            columns: Vec::new(),
            ..auto.clone()
        });
        let offered = columns.iter().enumerate();
        let offered = KeyIndex::new(offered.map(|(at, it)| (it.name.as_str(), Target::Column(at))));
        let column_of = |key: &str| match offered.find(key, &mut String::new()) {
            Some((Target::Column(at), _)) => Some(&columns[at]),
            _ => None,
        };
        for part in self.awaited() {
            let column = column_of(part.name.as_str());
            let pushed = fields.push_auto(column.map_or(&part.name, |it| &it.name), column);
            pushed.ok_or("must not name a column twice")?;
        }
        let excepted = || auto.config.except.iter().map(String::as_str);
        let left_alone = Vec::from_iter(
            excepted()
                .chain(self.keys_of_listed())
                .filter_map(column_of),
        );
        let mut taken = taken.to_vec();
        for column in columns {
            let is_in_key = fields.iter().any(|field| field.name == column.name);
            let is_filled = is_in_key
                || (!left_alone.contains(&column)
                    && fields.push_auto(&column.name, Some(column)).is_some());
            if !is_filled && !excepted().any(|name| column_of(name) == Some(column)) {
                taken.push(column.name.as_str());
            }
        }
        fields.index_keys(&taken);
        fields.make_key(&Vec::from_iter(
            (0..self.len()).filter(|at| self.plans[*at].is_key),
        ))?;
        Ok(fields)
    }

    fn index_keys(&mut self, taken: &[&str]) {
        let Some(mut auto) = self.auto.take() else {
            return;
        };
        let filled = self[auto.first..].iter().enumerate();
        let filled = filled.map(|(at, field)| (field.name.as_str(), Target::Column(at)));
        let taken = taken.iter().map(|name| (*name, Target::Taken));
        let excepted = auto.config.except.iter();
        let excepted = excepted.map(|name| (name.as_str(), Target::Excepted));
        auto.index = KeyIndex::new(taken.chain(excepted).chain(filled));
        self.auto = Some(auto);
    }

    /// `None` if the list is full or has that name.
    fn push_auto(&mut self, name: &FieldName, column: Option<&AutoColumn>) -> Option<usize> {
        let field = self.auto.as_ref()?.field(name, column);
        self.push_unscanned(field).ok()?;
        self.auto.as_mut()?.columns.push(column.cloned());
        Some(self.len() - 1)
    }

    /// The keys of the object that `"auto"` reads, whose whole values the listed fields take.
    fn keys_of_listed(&self) -> impl Iterator<Item = &str> {
        let of_elements = self.auto.as_ref().is_some_and(|auto| auto.of_elements);
        let sources = self.listed().iter().flat_map(|field| field.from.iter());
        sources.filter_map(move |source| {
            let path = match source {
                FieldSource::Payload(path) if !of_elements => path,
                FieldSource::Element(path) if of_elements => path,
                _ => return None,
            };
            match &path.0[..] {
                [Step::Key(key)] => Some(key.as_str()),
                _ => None,
            }
        })
    }
}
