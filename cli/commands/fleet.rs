use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::{DeleteFleet, FleetSettings, GetFleet, Id, ListFleets, PutFleet};
use hexrank_server::offline;
use serde_json::{Value, json};

use crate::output;
use crate::remote::{Paging, Remote};

#[derive(clap::Subcommand)]
pub enum Fleet {
    /// Create a fleet, or change some of its settings
    #[command(visible_alias = "set")]
    Create {
        name: Id,
        /// A setting in which it differs from the server, such as limits.couriers=5000. An empty
        /// value goes back to the server's
        #[arg(long = "set", value_name = "KEY=VALUE")]
        settings: Vec<String>,
    },
    /// Show a fleet's own settings, and its size
    Show { name: Id },
    /// List the fleets that the token may use
    List(Paging),
    /// Create a fleet from a backup, on a server that is running
    Restore {
        name: Id,
        /// A backup file, or a data folder that no server is using
        #[arg(value_name = "FILE_OR_FOLDER")]
        source: PathBuf,
        /// The fleet's name in the backup, if it is another
        #[arg(long, value_name = "NAME")]
        from: Option<Id>,
    },
    /// Delete a fleet and all that it holds
    Delete {
        name: Id,
        /// The name again; without it, a fleet that holds anything is not deleted
        #[arg(long, value_name = "NAME")]
        confirm: Option<Id>,
    },
}

impl Fleet {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let fleet = match self {
            Self::Create { name, settings } => {
                let changed =
                    (!settings.is_empty()).then(|| changed_settings(remote, &name, &settings));
                remote.call_once(
                    PutFleet::builder().name(&name).maybe_settings(changed.transpose()?).build(),
                )?
            }
            Self::Show { name } => remote.call(GetFleet::builder().name(name).build())?,
            Self::List(Paging { after, limit }) => {
                let page =
                    remote.call(ListFleets::builder().maybe_after(after).limit(limit).build())?;
                let rows = json!({ "next": page.next, "items": Vec::from_iter(page.items.iter().map(row)) });
                return output::print(&if remote.json { json!(page) } else { rows }, remote.json);
            }
            Self::Restore { name, source, from } => {
                let mut command = offline::read_fleet(&source, from.as_ref().unwrap_or(&name))?;
                command.name = name;
                remote.call_once(command)?
            }
            Self::Delete { name, confirm } => remote
                .call_once(DeleteFleet::builder().name(name).maybe_confirm(confirm).build())?,
        };
        output::print(&if remote.json { json!(fleet) } else { row(&fleet) }, remote.json)
    }
}

/// Shows a fleet with its settings as `--set` takes them.
fn row(fleet: &hexrank_client::Fleet) -> Value {
    let (sections, mut settings) = (json!(fleet.settings), Vec::new());
    for (section, keys) in sections.as_object().into_iter().flatten() {
        let set = keys.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        settings.extend(set.map(|(key, value)| format!("{section}.{key}={value}")));
    }
    json!({ "name": fleet.name, "couriers": fleet.couriers, "areas": fleet.areas, "settings": settings })
}

/// Returns the fleet's present settings, if it exists, with these changes.
fn changed_settings(remote: &Remote, name: &Id, changes: &[String]) -> Result<FleetSettings> {
    let listed = remote.call(ListFleets::builder().limit(100_000).build())?.items;
    let present = listed.into_iter().find(|fleet| fleet.name == *name);
    let mut settings = present.map(|fleet| *fleet.settings).unwrap_or_default();
    for change in changes {
        settings = with_change(&settings, change).with_context(|| format!("--set {change}"))?;
    }
    Ok(settings)
}

fn with_change(settings: &FleetSettings, change: &str) -> Result<FleetSettings> {
    let parts = change.split_once('=').and_then(|(path, text)| Some((path.split_once('.')?, text)));
    let ((section, key), text) = parts.context("it must be like limits.couriers=5000")?;
    let mut changed = settings.clone();
    if section == "areas" && !text.is_empty() {
        hexrank_server::input::set_policy(&mut changed.areas, key, text)?;
        return Ok(changed);
    }
    let mut sections = json!(settings);
    sections[section][key] = match text {
        "" => Value::Null,
        number => Value::Number(number.parse().context("the value must be a number")?),
    };
    Ok(serde_json::from_value(sections)?)
}
