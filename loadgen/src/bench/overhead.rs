//! What conditions and fences cost, beside a second server that does the same work without them.

use std::io;

use hexrank_client::{AttributeValue, Courier, UpdateCourier};

use super::compare::Pair;
use super::driver::{Concurrency, Until};
use super::frames::Frames;
use super::hexrank::{Hexrank, Wanted};
use super::process::Cores;
use super::results::Comparison;
use super::target::Target;
use super::workloads::{Guard, Operation, RADIUS_M, Rate};
use super::{Bench, FLEET};
use crate::city::{City, Layout};
use crate::id;

/// Gives a server the feature that a workload measures.
type Prepare = fn(&mut Hexrank) -> io::Result<()>;

const WORKLOADS: [(Rate, Prepare); 2] = [
    (
        Rate {
            name: "nearby_where",
            layout: FLEET,
            concurrency: Concurrency::PIPELINED,
            forms: &[Operation::Nearby { radius_m: RADIUS_M }],
        },
        Hexrank::add_attributes,
    ),
    (
        Rate {
            name: "ping_fences",
            layout: Layout { has_streets: true, ..FLEET },
            concurrency: Concurrency::PIPELINED,
            forms: &[Operation::Ping { guard: Guard::Hash, per_call: 1 }],
        },
        Hexrank::add_fences,
    ),
];

impl Bench {
    /// Runs searches with conditions, and pings among fences. The peer is the same program doing
    /// plain searches and pings. `progress` is told the name of each workload as it begins.
    pub fn measure_overheads(&self, mut progress: impl FnMut(&str)) -> io::Result<Comparison> {
        self.check_names(&WORKLOADS.map(|(rate, _)| rate.name))?;
        let (cores, mut workloads) = (Cores::take()?, Vec::new());
        for (rate, prepare) in WORKLOADS.iter().filter(|(rate, _)| self.wants(rate.name)) {
            progress(rate.name);
            let start = || {
                let mut target =
                    Hexrank::start(&self.program, self.protocol, cores, City::new(rate.layout))?;
                target.populate().map(|()| target)
            };
            let (plain, mut prepared) = (start()?, start()?);
            prepare(&mut prepared)?;
            workloads
                .extend(self.measure_rate(&mut Pair([Box::new(prepared), Box::new(plain)]), rate)?);
        }
        Ok(Comparison { peer: "hexrank, without conditions or fences".to_owned(), workloads })
    }
}

impl Hexrank {
    /// Half of the couriers have the seats that searches then ask for, and a fifth have the rating.
    fn add_attributes(&mut self) -> io::Result<()> {
        let couriers = &self.city.couriers;
        let ask = |index: usize, codec: &mut Frames| {
            let number = couriers[index].number;
            let attributes = [
                ("seats", AttributeValue::from([4, 6][number % 2])),
                ("rating", [4.1, 4.3, 4.5, 4.7, 4.9][number % 5].into()),
                ("vehicle", ["car", "van", "electric"][number % 3].into()),
            ];
            let attributes =
                attributes.map(|(name, value)| (id(format_args!("{name}")), Some(value)));
            codec.add(
                UpdateCourier::builder()
                    .courier_id(&couriers[index].id)
                    .attributes(attributes)
                    .build(),
            );
        };
        self.driver.run(Concurrency::BULK, Until::Sent(couriers.len()), ask, |_, reply| {
            reply.expect(|courier: &Courier| courier.attributes.len() == 3).map(drop)
        })?;
        let conditions = ["seats>=6", "rating>=4.8"].map(|text| text.parse().expect("it is sound"));
        self.wanted = Wanted::Conditions { conditions: conditions.into(), met_by_every: 10 };
        Ok(())
    }
}
