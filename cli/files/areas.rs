//! Files of areas or of fences.

use std::path::Path;

use anyhow::{Context, Result, bail};
use hexrank_client::{Area, Geofence};
use hexrank_server::input::{AreaOptions, InputError, read_areas, read_fences};

use super::{is_stdin, label, open};
use crate::output::note;

#[derive(clap::Args, Default)]
pub struct AreaFlags {
    /// Take each feature's id from this property
    #[arg(long, value_name = "NAME")]
    id_property: Option<String>,
    /// Leave out the features that are not sound, and use the rest
    #[arg(long)]
    skip_invalid: bool,
}

/// The server's answer to a load, with the number of features that were skipped.
#[derive(serde::Serialize)]
pub struct Loaded<T> {
    #[serde(flatten)]
    pub loaded: T,
    pub skipped: usize,
}

impl AreaFlags {
    /// Reads a GeoJSON file, and returns its areas and the number of features that were skipped.
    pub fn read(&self, path: &Path) -> Result<(Vec<Area>, usize)> {
        let file = read_areas(open(path)?, &self.options(path)).with_context(|| label(path))?;
        self.report(path, file.areas.len(), &file.invalid, &file.warnings)
            .map(|skipped| (file.areas, skipped))
    }

    /// Does the same for fences.
    pub fn read_fences(&self, path: &Path) -> Result<(Vec<Geofence>, usize)> {
        let file = read_fences(open(path)?, &self.options(path)).with_context(|| label(path))?;
        self.report(path, file.fences.len(), &file.invalid, &file.warnings)
            .map(|skipped| (file.fences, skipped))
    }

    fn options(&self, path: &Path) -> AreaOptions {
        let mut options = AreaOptions::default();
        options.id_property = self.id_property.clone();
        options.file_stem = path
            .file_stem()
            .filter(|_| !is_stdin(path))
            .map(|stem| stem.to_string_lossy().into_owned());
        options
    }

    /// Fails on an invalid feature, unless those are to be skipped. Returns how many there are.
    fn report(
        &self,
        path: &Path,
        sound: usize,
        invalid: &[InputError],
        warnings: &[String],
    ) -> Result<usize> {
        warnings.iter().for_each(|warning| note(format_args!("{}: {warning}", label(path))));
        match invalid {
            [only] if !self.skip_invalid && sound == 0 => {
                bail!("{}: {only}", label(path))
            }
            [first, ..] if !self.skip_invalid => bail!(
                "{}: {first} (invalid features: {} of {}; --skip-invalid lists them and uses the rest)",
                label(path),
                invalid.len(),
                invalid.len() + sound,
            ),
            invalid => invalid
                .iter()
                .for_each(|cause| note(format_args!("{}: skipped {cause}", label(path)))),
        }
        Ok(invalid.len())
    }
}
