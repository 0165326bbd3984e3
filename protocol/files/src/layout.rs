//! Which column of a table, or which member of a JSON object, holds which field.

use foldhash::HashMap;
use serde_json::{Map, Value};

use crate::kind::Kind;
use crate::number::check_lone_point;
use crate::text::excerpt;

/// The spellings of the columns that data frames and GIS programs add to number their rows.
const ROW_NUMBERS: [&str; 8] =
    ["", "index", "unnamed0", "level0", "fid", "ogcfid", "objectid", "oid"];
const UNITS: [&str; 17] = [
    "", "s", "sec", "secs", "seconds", "ms", "min", "minutes", "h", "m", "metres", "meters", "km",
    "mi", "miles", "ft", "feet",
];

/// One field of a record.
#[derive(Clone, Copy)]
pub struct Field {
    names: &'static str,
    kind: Kind,
    is_required: bool,
}

impl Field {
    /// `names` has the field's own name, and then any others, with spaces between. A name after a
    /// semicolon is used only if a file has none of those before it.
    pub const fn optional(names: &'static str, kind: Kind) -> Self {
        Self { names, kind, is_required: false }
    }

    /// Makes a field without which a line is not a table's header.
    pub const fn required(names: &'static str, kind: Kind) -> Self {
        Self { names, kind, is_required: true }
    }

    /// The field's own name.
    pub fn name(&self) -> &'static str {
        self.names.split([' ', ';']).next().unwrap_or_default()
    }
}

/// The fields of a kind of record, ready to be found by their names.
#[derive(Clone)]
pub struct Layout {
    fields: Vec<Field>,
    /// For each spelling, the field's index and the name's rank. The lowest rank wins.
    by_spelling: HashMap<String, (usize, usize)>,
}

/// For each field of a [`Layout`], the column that holds it.
pub struct Columns(Vec<Option<usize>>);

/// Returns the name without case, spaces or punctuation.
pub fn spelling(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .map(|character| character.to_ascii_lowercase())
        .collect()
}

/// Whether `name` is `known` with a slip of the keys, or with another unit or none.
pub fn is_nearly(name: &str, known: &str) -> bool {
    let (spelt, stem) =
        (spelling(name), known.strip_suffix("_s").or(known.strip_suffix("_m")).map(spelling));
    let has_other_unit =
        stem.and_then(|stem| spelt.strip_prefix(&stem)).is_some_and(|unit| UNITS.contains(&unit));
    let known = spelling(known);
    let slips = match known.len() {
        ..5 => 0,
        5..10 => 1,
        _ => 2,
    };
    has_other_unit
        || (spelt.len().abs_diff(known.len()) <= slips
            && strsim::osa_distance(&spelt, &known) <= slips)
}

impl Layout {
    /// Prepares the fields.
    pub fn new(fields: &[Field]) -> Self {
        let mut by_spelling = HashMap::default();
        for (index, field) in fields.iter().enumerate() {
            for (rank, names) in field.names.split(';').enumerate() {
                by_spelling
                    .extend(names.split_whitespace().map(|name| (spelling(name), (index, rank))));
            }
        }
        Self { fields: fields.to_vec(), by_spelling }
    }

    /// Makes `column` the only name of this field, and one that a table must have. Returns the field's index.
    pub fn choose(&mut self, field: &str, column: &str) -> Result<usize, String> {
        let Some(&(index, _)) = self.by_spelling.get(&spelling(field)) else {
            let names = Vec::from_iter(self.fields.iter().map(Field::name)).join(", ");
            return Err(format!("there is no field {:?}; the fields are {names}", excerpt(field)));
        };
        self.by_spelling.retain(|_, (other, _)| *other != index);
        self.by_spelling.insert(spelling(column), (index, 0));
        self.fields[index].is_required = true;
        Ok(index)
    }

    /// Stops taking a column of this name for any field.
    pub fn forget(&mut self, column: &str) {
        self.by_spelling.remove(&spelling(column));
    }

    /// Finds the fields among these names. It fails if two have an equal claim to one field.
    pub fn find(&self, names: &[&str]) -> Result<Columns, String> {
        let mut claims = Vec::from_iter(names.iter().enumerate().filter_map(|(column, name)| {
            self.by_spelling.get(&spelling(name)).map(|(index, rank)| (*index, *rank, column))
        }));
        claims.sort_unstable();
        let mut columns = vec![None; self.fields.len()];
        for of_field in claims.chunk_by(|a, b| a.0 == b.0) {
            let (index, rank, column) = of_field[0];
            if let Some((.., rival)) = of_field.get(1).filter(|claim| claim.1 == rank) {
                let [first, second] = [column, *rival].map(|column| excerpt(names[column]));
                return Err(format!(
                    "both {first:?} and {second:?} could be {}",
                    self.fields[index].name()
                ));
            }
            columns[index] = Some(column);
        }
        Ok(Columns(columns))
    }

    /// Returns the required fields that these columns lack.
    pub(crate) fn missing(&self, columns: &Columns) -> Vec<&'static str> {
        let lacking = self
            .fields
            .iter()
            .zip(&columns.0)
            .filter(|(field, column)| field.is_required && column.is_none());
        lacking.map(|(field, _)| field.name()).collect()
    }

    /// Returns the field for which this name was most likely meant, of those that the record lacks.
    fn meant_by(&self, name: &str, columns: &Columns) -> Option<&'static str> {
        let mut lacking = self.fields.iter().zip(&columns.0).filter(|(_, column)| column.is_none());
        let is_meant = |field: &Field| {
            field.names.split([' ', ';']).any(|known| !known.is_empty() && is_nearly(name, known))
        };
        lacking.find(|(field, _)| is_meant(field)).map(|(field, _)| field.name())
    }

    /// Returns the record as a clean file would have it. `unknown` is told of each other member
    /// that has a value, unless it only numbers the rows. A misspelt field is an error.
    pub fn read(
        &self,
        members: &[(&str, Value)],
        mut unknown: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<Value, String> {
        let columns = self.find(&Vec::from_iter(members.iter().map(|(name, _)| *name)))?;
        for (column, (name, value)) in members.iter().enumerate() {
            let is_row_number =
                || ROW_NUMBERS.contains(&&*spelling(name)) && (column == 0 || !name.is_empty());
            if columns.is_read(column) || value.is_null() || value == "" || is_row_number() {
                continue;
            }
            match self.meant_by(name, &columns) {
                Some(meant) => {
                    return Err(format!("{:?} is no field; did you mean {meant}?", excerpt(name)));
                }
                None => unknown(name)?,
            }
        }
        let given = self
            .fields
            .iter()
            .zip(&columns.0)
            .filter_map(|(field, column)| Some((field, &members[(*column)?])));
        let has_decimal_commas = given.clone().any(|(field, (_, value))| {
            matches!(field.kind, Kind::Degrees)
                && value.as_str().is_some_and(|text| text.contains(','))
        });
        let mut record = Map::new();
        for (field, (name, value)) in given {
            if let (Kind::Number, Some(text), true) =
                (field.kind, value.as_str(), has_decimal_commas)
            {
                check_lone_point(text).map_err(|cause| format!("{name} {value} {cause}"))?;
            }
            let value = field.kind.read(value).map_err(|cause| format!("{name} {cause}"))?;
            record.extend(value.map(|value| (field.name().to_owned(), value)));
        }
        Ok(record.into())
    }
}

impl Columns {
    /// The column of the field that has this index in the layout.
    #[inline]
    pub fn of(&self, field: usize) -> Option<usize> {
        self.0[field]
    }

    /// Whether the column holds a field.
    pub fn is_read(&self, column: usize) -> bool {
        self.0.contains(&Some(column))
    }

    pub(crate) fn count(&self) -> usize {
        self.0.iter().flatten().count()
    }
}
