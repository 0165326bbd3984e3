use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hexrank_server::offline::{self, Report, RestoreOptions};

use crate::remote::Remote;
use crate::{output, runtime};

#[derive(clap::Subcommand)]
pub enum Store {
    /// Check a data folder or a backup file, and say what can be done if it is damaged
    Verify {
        /// No server may be using the folder
        #[arg(value_name = "FOLDER_OR_FILE", default_value = "hexrank-data")]
        source: PathBuf,
        /// The same, as `serve` names it
        #[arg(long, value_name = "FOLDER", conflicts_with = "source")]
        data_dir: Option<PathBuf>,
    },
    /// Copy all decisions from a running server into a file, or with --fleet those of one fleet
    Backup {
        /// It is replaced only once the new copy has been checked
        file: PathBuf,
    },
    /// Make a new data folder from a backup, with versions, offer ids and fencing tokens above any used since
    Restore {
        /// A backup file, or a data folder that no server is using
        #[arg(value_name = "FILE_OR_FOLDER")]
        source: PathBuf,
        /// The folder to make
        #[arg(long, value_name = "FOLDER", default_value = "hexrank-data")]
        data_dir: PathBuf,
        /// Take what is sound of a damaged folder, and lose the rest
        #[arg(long)]
        salvage: bool,
        /// For when a clock has been wrong [default: the seconds since 2026 UTC]
        #[arg(long)]
        epoch: Option<u64>,
    },
}

impl Store {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Verify { source, data_dir } => {
                report(&offline::verify(&data_dir.unwrap_or(source))?, remote.json)
            }
            Self::Backup { file } => {
                let bytes = runtime::block_on(async {
                    remote.explain(remote.connect().await?.backup().await)
                })?;
                let checked =
                    save_verified(&bytes, &file).with_context(|| file.display().to_string())?;
                output::print(&checked.contents, remote.json)
            }
            Self::Restore { source, data_dir, salvage, epoch } => {
                let mut options = RestoreOptions::default();
                (options.salvage, options.epoch, options.fleet) =
                    (salvage, epoch, remote.named_fleet()?);
                output::print(&offline::restore(&source, &data_dir, &options)?, remote.json)
            }
        }
    }
}

fn report(report: &Report, json: bool) -> Result<()> {
    if json {
        output::print(report, true)?;
    } else {
        report.contents.iter().try_for_each(|contents| output::print(contents, false))?;
        let warnings = report.warnings.iter().map(|warning| format!("warning: {warning}"));
        let problems = (report.problems.iter()).flat_map(|problem| {
            [format!("problem: {}", problem.cause), format!("remedy: {}", problem.remedy)]
        });
        let verdict = report.problems.is_empty().then(|| "it can be used".to_owned());
        for line in warnings.chain(problems).chain(verdict) {
            writeln!(io::stdout(), "{}", output::escape_for_terminal(line))?;
        }
    }
    match report.problems.first() {
        Some(problem) => bail!("{}", problem.cause),
        None => Ok(()),
    }
}

fn save_verified(bytes: &[u8], path: &Path) -> Result<Report> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("it is not a file")?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    let report = offline::verify(file.path())?;
    if let Some(problem) = report.problems.first() {
        bail!("the copy is not sound: {}", problem.cause);
    }
    file.persist(&path).map_err(|failed| failed.error)?;
    std::fs::File::open(folder)?.sync_all()?;
    Ok(report)
}
