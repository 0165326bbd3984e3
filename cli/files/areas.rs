//! Files of areas.

use std::path::Path;

use anyhow::{Context, Result, bail};
use hexrank_client::Area;
use hexrank_server::input::{AreaOptions, read_areas};

use super::{is_stdin, label, open};
use crate::output::note;

#[derive(clap::Args, Default)]
pub struct AreaFlags {
    /// Take each area's id from this property
    #[arg(long, value_name = "NAME")]
    id_property: Option<String>,
    /// Leave out the features that are not sound areas, and use the rest
    #[arg(long)]
    skip_invalid: bool,
}

impl AreaFlags {
    /// Reads a GeoJSON file, and returns its areas and the number of features that were skipped.
    pub fn read(&self, path: &Path) -> Result<(Vec<Area>, usize)> {
        let mut options = AreaOptions::default();
        options.id_property = self.id_property.clone();
        options.file_stem = path
            .file_stem()
            .filter(|_| !is_stdin(path))
            .map(|stem| stem.to_string_lossy().into_owned());
        let file = read_areas(open(path)?, &options).with_context(|| label(path))?;
        match file.invalid.as_slice() {
            [only] if !self.skip_invalid && file.areas.is_empty() => {
                bail!("{}: {only}", label(path))
            }
            [first, ..] if !self.skip_invalid => bail!(
                "{}: {first} (invalid features: {} of {}; --skip-invalid lists them and uses the rest)",
                label(path),
                file.invalid.len(),
                file.invalid.len() + file.areas.len(),
            ),
            invalid => invalid
                .iter()
                .for_each(|cause| note(format_args!("{}: skipped {cause}", label(path)))),
        }
        Ok((file.areas, file.invalid.len()))
    }
}
