use anyhow::{Result, bail};
use hexrank_client::Millis;
use hexrank_loadgen::Sale;

use crate::remote::{Remote, jwt_secret};
use crate::{output, runtime};

#[derive(clap::Args)]
pub struct LoadSale {
    /// The order API, which must have no network; tokens are signed with HEXRANK_JWT_SECRET
    #[arg(long, env = "HEXRANK_API", default_value = "127.0.0.1:7442", value_name = "HOST:PORT")]
    api: String,
    /// How long orders come
    #[arg(long, default_value = "10", value_name = "SECONDS")]
    duration_s: Millis,
    /// Orders a second, each for one unit of the same product
    #[arg(long, default_value_t = 1400.0, value_name = "RATE")]
    orders: f64,
    /// Units to sell [default: enough for four orders in five]
    #[arg(long, value_name = "N")]
    stock: Option<u32>,
}

impl LoadSale {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let mut sale = Sale::default();
        sale.jwt_secret = jwt_secret();
        (sale.api, sale.duration) = (self.api, self.duration_s.into());
        (sale.orders, sale.stock) = (self.orders, self.stock);
        let report = runtime::block_on(async { Ok(sale.run().await?) })?;
        output::print(&report, remote.json)?;
        match report.first_error {
            Some(first) => bail!("the sale went wrong: {first}"),
            None => Ok(()),
        }
    }
}
