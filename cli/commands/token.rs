use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::Id;
use hexrank_server::{Config, Role, new_confined_token};
use serde_json::json;

use crate::output;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct NewToken {
    /// Whose it is, so that it can be found and removed again
    name: Id,
    /// read, ingest, dispatch, admin or metrics; several between commas
    #[arg(long = "role", required = true, value_delimiter = ',', value_name = "ROLE")]
    roles: Vec<Role>,
    /// The server's config file, which gets the token's digest; it is made if need be
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

impl NewToken {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let fleets = &remote.named_fleets;
        let (token, config_entry) =
            new_confined_token(self.name.clone(), self.roles.clone(), fleets.clone());
        self.append(&config_entry).with_context(|| self.config.display().to_string())?;
        match remote.json {
            true => {
                let mut made =
                    json!({ "name": self.name, "roles": self.roles, "token": token.expose() });
                if !fleets.is_empty() {
                    made["fleets"] = json!(fleets);
                }
                output::print(&made, true)
            }
            false => Ok(writeln!(io::stdout(), "{}", token.expose())?),
        }
    }

    fn append(&self, config_entry: &str) -> Result<()> {
        let mut file =
            OpenOptions::new().read(true).append(true).create(true).open(&self.config)?;
        file.lock()?;
        Config::from_toml(&(io::read_to_string(&file)? + config_entry))?;
        file.write_all(config_entry.as_bytes())?;
        Ok(file.sync_all()?)
    }
}
