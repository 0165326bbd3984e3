//! The linear programme that shares orders among their options at the least cost, within limits.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{DefaultSettings, DefaultSolver, IPSolver, SolverStatus, SupportedConeT};
use foldhash::HashMap;

use super::counters::Counter;

/// Costs are rounded to this many steps for each minor unit, and amounts to `AMOUNT_STEPS` for each
/// unit, so that equal alternatives can be merged.
const COST_STEPS: f64 = 100.0;
const AMOUNT_STEPS: f64 = 1e6;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Resource {
    Counter(Counter),
    /// The number of orders that are expected to be late.
    Lateness,
}

/// An option's cost, and how much it uses of which limits, in steps.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Alternative(i64, Vec<(usize, i64)>);

#[derive(Default)]
pub struct Programme {
    numbers: HashMap<Resource, usize>,
    limits: Vec<Limit>,
    /// How many orders have each set of alternatives.
    demands: HashMap<Vec<Alternative>, f64>,
}

/// The limit on a resource. It may be exceeded at `max_price` for each unit, so there is always a
/// solution.
#[derive(Clone, Copy)]
pub struct Limit {
    pub amount: f64,
    pub max_price: f64,
}

pub struct Solution {
    pub cost: f64,
    /// Each resource, with what one more unit of it would save, and how much of it is used.
    pub resources: Vec<(Resource, f64, f64)>,
}

impl Programme {
    /// Adds `count` orders that have these alternatives, each of which is a cost and the resources
    /// that it uses. `limit` is asked about each resource that is new.
    pub fn add(
        &mut self,
        count: f64,
        alternatives: impl Iterator<Item = (f64, Vec<(Resource, f64)>)>,
        limit: impl Fn(&Resource) -> Limit,
    ) {
        let mut number = |resource: Resource| {
            *self.numbers.entry(resource).or_insert_with_key(|resource| {
                self.limits.push(limit(resource));
                self.limits.len() - 1
            })
        };
        let mut alternatives = Vec::from_iter(alternatives.map(|(cost, uses)| {
            let uses = uses.into_iter().map(|(resource, amount)| {
                (number(resource), (amount * AMOUNT_STEPS).round() as i64)
            });
            Alternative((cost * COST_STEPS).round() as i64, uses.collect())
        }));
        alternatives.sort();
        alternatives.dedup();
        if !alternatives.is_empty() {
            *self.demands.entry(alternatives).or_default() += count;
        }
    }

    pub fn solve(self) -> Result<Solution, String> {
        // The demands are sorted, so that the same orders give the same prices.
        let mut demands = Vec::from_iter(self.demands);
        demands.sort_by(|a, b| a.0.cmp(&b.0));
        // The solver does best with figures near 1.
        let order_unit = demands.iter().map(|(_, count)| count).sum::<f64>() / demands.len() as f64;
        let costs = demands
            .iter()
            .flat_map(|(alternatives, _)| alternatives)
            .map(|Alternative(cost, _)| *cost as f64 / COST_STEPS);
        let costs = Vec::from_iter(costs.chain(self.limits.iter().map(|limit| limit.max_price)));
        let cost_unit = demands
            .iter()
            .map(|(alternatives, _)| alternatives[0].0.abs() as f64 / COST_STEPS)
            .fold(1.0, f64::max);
        if demands.is_empty() {
            return Ok(Solution { cost: 0.0, resources: Vec::new() });
        }

        // The matrix has a row for each demand, then one for each limit, and then one for each
        // variable to keep it from being negative.
        let (first_limit, first_sign) = (demands.len(), demands.len() + self.limits.len());
        let mut columns = Vec::new();
        for (row, (alternatives, _)) in demands.iter().enumerate() {
            columns.extend(alternatives.iter().map(|Alternative(_, uses)| {
                let uses = uses
                    .iter()
                    .map(|(limit, amount)| (first_limit + limit, *amount as f64 / AMOUNT_STEPS));
                Vec::from_iter(uses.chain([(row, 1.0)]))
            }));
        }
        let alternatives = columns.len();
        columns.extend((first_limit..first_sign).map(|row| vec![(row, -1.0)]));
        let entries = columns.iter().enumerate().flat_map(|(column, entries)| {
            entries
                .iter()
                .copied()
                .chain([(first_sign + column, -1.0)])
                .map(move |(row, value)| (row, column, value))
        });
        let (rows, at, values): (Vec<_>, Vec<_>, Vec<_>) = entries.collect();
        let matrix =
            CscMatrix::new_from_triplets(first_sign + costs.len(), costs.len(), rows, at, values);
        let bounds = demands
            .iter()
            .map(|(_, count)| *count)
            .chain(self.limits.iter().map(|limit| limit.amount));
        let bounds =
            Vec::from_iter(bounds.map(|bound| bound / order_unit).chain(costs.iter().map(|_| 0.0)));
        let cones = [
            SupportedConeT::ZeroConeT(first_limit),
            SupportedConeT::NonnegativeConeT(bounds.len() - first_limit),
        ];

        let settings = DefaultSettings {
            verbose: false,
            time_limit: 60.0,
            iterative_refinement_enable: false,
            ..DefaultSettings::default()
        };
        let (linear, costs) = (
            CscMatrix::zeros((costs.len(), costs.len())),
            Vec::from_iter(costs.iter().map(|cost| cost / cost_unit)),
        );
        let mut solver = DefaultSolver::new(&linear, &costs, &matrix, &bounds, &cones, settings)
            .map_err(|error| error.to_string())?;
        solver.solve();
        let solution = solver.solution;
        if !matches!(solution.status, SolverStatus::Solved | SolverStatus::AlmostSolved) {
            return Err(format!("the solver ended as {}", solution.status));
        }
        let resources = self.numbers.into_iter().map(|(resource, number)| {
            let row = first_limit + number;
            let used = bounds[row] - solution.s[row] + solution.x[alternatives + number];
            (resource, solution.z[row] * cost_unit, used * order_unit)
        });
        Ok(Solution {
            cost: solution.obj_val.min(solution.obj_val_dual) * cost_unit * order_unit,
            resources: resources.collect(),
        })
    }
}
