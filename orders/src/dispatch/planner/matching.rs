//! Solves the assignment problem, by the Hungarian method with shortest augmenting paths.
//!
//! It is written out here so that it can stop when its time is up, and because the `pathfinding`
//! crate needs seconds for 2,000 by 2,000.

/// Costs are rounded to whole hundredths, which `f32` adds exactly and four at a time.
const SCALE: f64 = 100.0;
const LANES: usize = 16;

/// One row's cost for each column, which is infinite if the pair is forbidden, and its cost for
/// staying unmatched.
pub struct CostRow {
    costs: Vec<f32>,
    unmatched: f32,
}

impl CostRow {
    pub fn new(costs: impl Iterator<Item = f64>, unmatched: f64) -> Self {
        let round = |cost: f64| {
            if cost <= unmatched { (cost * SCALE) as i32 as f32 } else { f32::INFINITY }
        };
        let mut costs = Vec::from_iter(costs.map(round));
        costs.resize(costs.len().next_multiple_of(LANES), f32::INFINITY);
        Self { costs, unmatched: round(unmatched) }
    }
}

/// Returns each row's column, at the least total cost. Once `has_time` returns false, the remaining
/// rows each take the cheapest column that is left.
pub fn assign(rows: &[CostRow], has_time: impl Fn() -> bool) -> Vec<Option<usize>> {
    let columns = rows.first().map_or(0, |row| row.costs.len());
    let mut matching = Matching {
        rows,
        chosen: vec![None; rows.len()],
        row_of: vec![None; columns],
        potentials: vec![0.0; columns],
    };
    for row in 0..rows.len() {
        if has_time() { matching.add_optimally(row) } else { matching.add_greedily(row) }
    }
    matching.chosen
}

struct Matching<'a> {
    rows: &'a [CostRow],
    chosen: Vec<Option<usize>>,
    row_of: Vec<Option<usize>>,
    /// With each column's potential added to its costs, every row holds its cheapest column.
    potentials: Vec<f32>,
}

/// A row that the search has reached, by displacing it from its column at this `distance`.
#[derive(Clone, Copy)]
struct Reached {
    row: usize,
    distance: f32,
    /// The distance to a column through this row is this offset plus the column's cost and
    /// potential.
    offset: f32,
}

impl Matching<'_> {
    fn add_greedily(&mut self, row: usize) {
        let costs = &self.rows[row].costs;
        let free = (0..costs.len())
            .filter(|column| self.row_of[*column].is_none() && costs[*column].is_finite());
        if let Some(column) = free.min_by(|a, b| costs[*a].total_cmp(&costs[*b])) {
            (self.chosen[row], self.row_of[column]) = (Some(column), Some(row));
        }
    }

    /// Adds a row by the cheapest chain of rows that each take the next one's column, until one
    /// takes a free column or stays unmatched.
    fn add_optimally(&mut self, row: usize) {
        // A column is taken out of the search by making both of these infinite.
        let (mut distances, mut potentials) =
            (vec![f32::INFINITY; self.potentials.len()], self.potentials.clone());
        let (mut reached, mut next) = (Vec::new(), Reached { row, distance: 0.0, offset: 0.0 });
        let mut best_unmatched = (f32::INFINITY, 0);
        let (length, free) = loop {
            let CostRow { costs, unmatched } = &self.rows[next.row];
            if next.offset + unmatched < best_unmatched.0 {
                best_unmatched = (next.offset + unmatched, reached.len());
            }
            reached.push(next);
            let (distance, lane) = relax(&mut distances, costs, &potentials, next.offset);
            if best_unmatched.0 <= distance {
                break (best_unmatched.0, None);
            }
            let nearest = (lane..distances.len())
                .step_by(LANES)
                .filter(|column| distances[*column] == distance);
            let column = nearest
                .min_by_key(|column| self.row_of[*column].is_some())
                .expect("it is the least");
            let Some(row) = self.row_of[column] else { break (distance, Some(column)) };
            let offset = distance - self.rows[row].costs[column] - potentials[column];
            next = Reached { row, distance, offset };
            (distances[column], potentials[column]) = (f32::INFINITY, f32::INFINITY);
        };

        let taker = |column: usize, earlier: &[Reached]| {
            let through =
                |at: &usize| earlier[*at].offset + self.rows[earlier[*at].row].costs[column];
            (0..earlier.len())
                .min_by(|a, b| through(a).total_cmp(&through(b)))
                .expect("it was reached")
        };
        for Reached { row, distance, .. } in &reached[1..] {
            self.potentials[self.chosen[*row].expect("it was displaced")] += length - distance;
        }
        let (mut at, mut taken) =
            (free.map_or(best_unmatched.1, |column| taker(column, &reached)), free);
        loop {
            if let Some(column) = taken {
                self.row_of[column] = Some(reached[at].row);
            }
            let Some(given_up) = std::mem::replace(&mut self.chosen[reached[at].row], taken) else {
                break;
            };
            (at, taken) = (taker(given_up, &reached[..at]), Some(given_up));
        }
    }
}

/// Shortens the distances through one more row. Returns the least distance, and the SIMD lane that
/// it is in. Nearly all of the time goes here, so the loop is shaped for the compiler to vectorise.
fn relax(distances: &mut [f32], costs: &[f32], potentials: &[f32], offset: f32) -> (f32, usize) {
    let lesser = |a: f32, b: f32| if a < b { a } else { b };
    let mut least = [f32::INFINITY; LANES];
    let given = costs.as_chunks::<LANES>().0.iter().zip(potentials.as_chunks::<LANES>().0);
    for (distances, (costs, potentials)) in
        distances.as_chunks_mut::<LANES>().0.iter_mut().zip(given)
    {
        for lane in 0..LANES {
            distances[lane] = lesser(distances[lane], offset + costs[lane] + potentials[lane]);
            least[lane] = lesser(least[lane], distances[lane]);
        }
    }
    least.into_iter().zip(0..).fold((f32::INFINITY, 0), |a, b| if b.0 < a.0 { b } else { a })
}
