//! The cheapest machines for a set of pods, by size alone.
//!
//! Where there are few shapes, a linear programme over loads buys the bulk. The rest is bought in rounds, each taking
//! again and again the machine whose best load is worth most for its price. Between rounds a pod's worth moves towards
//! its share of the machines that it ended up on, so that awkward pods are packed earlier.

use std::cmp::Reverse;

/// Cores, bytes, pods and GPUs.
pub type Size = [f64; 4];
/// How many of each shape one machine holds.
pub type Load = Vec<(usize, usize)>;

/// Steps of packing, after which no further round starts.
const WORK: usize = 60_000_000;
const MOST_ROUNDS: usize = 60;
/// With at most so many shapes, loads are searched more widely and the linear programme is solved.
const FEW_SHAPES: usize = 40;
const MOST_PIVOTS: usize = 400;

pub struct Shape {
    pub need: Size,
    pub count: usize,
    pub most_per_machine: usize,
    /// Its index in each machine's `allows`.
    pub class: usize,
}

pub struct Machine {
    pub room: Size,
    pub price: f64,
    pub allows: Vec<bool>,
}

impl Machine {
    fn takes(&self, shape: &Shape, room: Size) -> usize {
        let fit = (0..4).filter(|&part| shape.need[part] > 0.0).map(|part| room[part] / shape.need[part] + 1e-9);
        if self.allows[shape.class] { (fit.fold(f64::MAX, f64::min) as usize).min(shape.most_per_machine) } else { 0 }
    }

    /// As much of its room as any load could fill. `None` if it takes none of the shapes.
    fn usable(&self, shapes: &[Shape]) -> Option<Size> {
        let needs =
            shapes.iter().filter(|shape| self.takes(shape, self.room) > 0).map(|shape| (shape.need, shape.need));
        let each = |a: Size, b: Size, pick: fn(f64, f64) -> f64| std::array::from_fn(|part| pick(a[part], b[part]));
        let (least, most) = needs.reduce(|a, b| (each(a.0, b.0, f64::min), each(a.1, b.1, f64::max)))?;
        let pods = (0..4).filter(|&part| least[part] > 0.0).map(|part| (self.room[part] / least[part] + 1e-9).floor());
        let pods = pods.fold(f64::MAX, f64::min);
        Some(each(self.room, most.map(|need| need * pods), f64::min))
    }
}

fn dot(a: Size, b: Size) -> f64 {
    (0..4).map(|part| a[part] * b[part]).sum()
}

/// Prices for each resource at which no machine is worth more than it costs, and the pods are worth most.
fn resource_prices(shapes: &[Shape], machines: &[Machine]) -> (Size, f64) {
    let total: Size =
        std::array::from_fn(|part| shapes.iter().map(|shape| shape.need[part] * shape.count as f64).sum());
    let rooms: Vec<_> = machines.iter().filter_map(|machine| Some((machine.price, machine.usable(shapes)?))).collect();
    let priced = |weights: Size| {
        let unit: Size = std::array::from_fn(|part| if total[part] > 0.0 { weights[part] / total[part] } else { 0.0 });
        let scale = rooms.iter().map(|&(price, room)| price / dot(unit, room)).fold(f64::INFINITY, f64::min);
        let prices = unit.map(|price| if scale.is_finite() { price * scale } else { 0.0 });
        (prices, dot(prices, total))
    };
    // Any weights give a true bound; shifting them between resources in ever smaller steps finds a good one.
    let mut weights = [0.5, 0.5, 0.0, 0.0];
    let mut step = 0.25_f64;
    while step > 1e-4 {
        let shifted = (0..16).map(|pair| {
            let mut next = weights;
            let moved = step.min(weights[pair / 4]);
            next[pair / 4] -= moved;
            next[pair % 4] += moved;
            next
        });
        let now = priced(weights).1;
        match shifted.into_iter().find(|&next| priced(next).1 > now * (1.0 + 1e-9)) {
            Some(better) => weights = better,
            None => step /= 2.0,
        }
    }
    priced(weights)
}

/// No set of the machines that holds the pods costs less.
pub fn lower_bound(shapes: &[Shape], machines: &[Machine]) -> f64 {
    resource_prices(shapes, machines).1
}

/// Those that no other machine beats in every way.
fn worth_buying(machines: &[Machine]) -> Vec<usize> {
    let mut order: Vec<_> = (0..machines.len()).collect();
    order.sort_by(|&a, &b| machines[a].price.total_cmp(&machines[b].price));
    let mut kept = Vec::<usize>::new();
    for index in order {
        let machine = &machines[index];
        let beats = |other: &Machine| {
            (0..4).all(|part| other.room[part] >= machine.room[part])
                && other.allows.iter().zip(&machine.allows).all(|(a, b)| a >= b)
        };
        if !kept.iter().any(|&other| beats(&machines[other])) {
            kept.push(index);
        }
    }
    kept
}

struct Packer<'a> {
    shapes: &'a [Shape],
    machines: &'a [Machine],
    /// The cheapest first.
    offered: &'a [usize],
    worths: Vec<f64>,
    left: Vec<usize>,
    work: usize,
}

impl Packer<'_> {
    /// Takes as many as fit of each shape in turn. Until `choices` shapes are in the load, it also tries fewer.
    fn fill(&mut self, machine: &Machine, order: &[usize], mut room: Size, choices: usize) -> (f64, Load) {
        let mut worth = 0.0;
        let mut load = Load::new();
        let less = |room: Size, shape: &Shape, count: usize| {
            std::array::from_fn(|part| room[part] - shape.need[part] * count as f64)
        };
        for (position, &index) in order.iter().enumerate() {
            self.work += 1;
            let shape = &self.shapes[index];
            let most = machine.takes(shape, room).min(self.left[index]);
            if most > 0 && choices > 0 {
                let tries = (most.saturating_sub(6)..=most).rev().map(|count| {
                    let (worth, mut load) = self.fill(
                        machine,
                        &order[position + 1..],
                        less(room, shape, count),
                        choices - usize::from(count > 0),
                    );
                    load.extend((count > 0).then_some((index, count)));
                    (worth + self.worths[index] * count as f64, load)
                });
                return tries.reduce(|a, b| if b.0 > a.0 { b } else { a }).unwrap_or_default();
            } else if most > 0 {
                worth += self.worths[index] * most as f64;
                room = less(room, shape, most);
                load.push((index, most));
            }
        }
        (worth, load)
    }

    /// The machine whose best load of the pods that are left is worth most for its price, with that worth and load.
    fn best_buy(&mut self) -> Option<(usize, f64, Load)> {
        let mut order: Vec<_> =
            (0..self.shapes.len()).filter(|&shape| self.left[shape] > 0 && self.worths[shape] > 0.0).collect();
        order.sort_by_key(|&index| Reverse(self.worths[index].to_bits()));
        let machines = self.machines;
        let choices = [2 * FEW_SHAPES, FEW_SHAPES].into_iter().filter(|&most| self.shapes.len() <= most).count();
        let loads = self.offered.iter().map(|&offer| {
            let (worth, load) = self.fill(&machines[offer], &order, machines[offer].room, choices);
            (offer, worth, load)
        });
        let value = |&(value, worth, _): &(usize, f64, Load)| worth / machines[value].price;
        loads.filter(|(_, _, load)| !load.is_empty()).reduce(|a, b| if value(&b) > value(&a) { b } else { a })
    }

    /// The simplex method, which asks `best_buy` for each next load. Returns the whole machines of its answer.
    fn bulk(&mut self) -> Vec<(usize, Load)> {
        let shapes = self.shapes;
        let machines = self.machines;
        let count = self.shapes.len();
        let alone = |index: usize| {
            let machine =
                self.offered.iter().find(|&&value| machines[value].takes(&shapes[index], machines[value].room) > 0)?;
            Some((*machine, vec![(index, 1)]))
        };
        let Some(mut basis) = (0..count).map(alone).collect::<Option<Vec<_>>>() else { return Vec::new() };
        // Each row of the basis' inverse, and last how often that row's load is bought.
        let row = |index: usize| {
            (0..count).map(|column| f64::from(column == index)).chain([shapes[index].count as f64]).collect()
        };
        let mut rows: Vec<Vec<f64>> = (0..count).map(row).collect();
        for _ in 0..MOST_PIVOTS {
            self.worths = (0..count)
                .map(|shape| rows.iter().zip(&basis).map(|(row, entry)| row[shape] * machines[entry.0].price).sum())
                .collect();
            let Some((machine, _, load)) =
                self.best_buy().filter(|(machine, worth, ..)| *worth > machines[*machine].price * (1.0 + 1e-6))
            else {
                break;
            };
            let direction: Vec<f64> =
                rows.iter().map(|row| load.iter().map(|&(shape, pods)| row[shape] * pods as f64).sum()).collect();
            let steps =
                (0..count).filter(|&row| direction[row] > 1e-9).map(|row| (row, rows[row][count] / direction[row]));
            let Some((leaving, _)) = steps.min_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let pivot: Vec<_> = rows[leaving].iter().map(|entry| entry / direction[leaving]).collect();
            for (row, factor) in rows.iter_mut().zip(direction) {
                for (value, pivot_entry) in row.iter_mut().zip(&pivot) {
                    *value -= factor * pivot_entry;
                }
            }
            rows[leaving] = pivot;
            basis[leaving] = (machine, load);
        }
        let bought = basis
            .into_iter()
            .zip(rows)
            .map(|((machine, load), row)| (self.take(&load, (row[count] + 1e-6) as usize), machine, load));
        bought.flat_map(|(times, machine, load)| std::iter::repeat_n((machine, load), times)).collect()
    }

    /// Takes the load as often as there are pods for it, up to `most`.
    fn take(&mut self, load: &Load, most: usize) -> usize {
        let times = load.iter().map(|&(index, count)| self.left[index] / count).fold(most, usize::min);
        for &(index, count) in load.iter() {
            self.left[index] -= count * times;
        }
        times
    }

    /// Packs all that is left, and then moves each shape's worth towards its share of the price.
    fn round(&mut self) -> Vec<(usize, Load)> {
        let counts = self.left.clone();
        let mut bought = Vec::new();
        let mut shares = vec![0.0; self.shapes.len()];
        while let Some((machine, worth, load)) = self.best_buy() {
            let times = self.take(&load, usize::MAX);
            for &(index, count) in &load {
                shares[index] += (count * times) as f64 * self.worths[index] / worth * self.machines[machine].price;
            }
            bought.extend(std::iter::repeat_n((machine, load), times));
        }
        for ((worth, share), &count) in self.worths.iter_mut().zip(shares).zip(&counts) {
            *worth = 0.8 * *worth + 0.2 * share / count.max(1) as f64;
        }
        self.left = counts;
        bought
    }
}

/// Each machine to buy, with its load. A shape that suits none is left out.
pub fn cheapest(shapes: &[Shape], machines: &[Machine]) -> Vec<(usize, Load)> {
    let offered = worth_buying(machines);
    let (prices, bound) = resource_prices(shapes, machines);
    // Every pod is worth something, or it would never be packed.
    let least = (bound / shapes.iter().map(|shape| shape.count).sum::<usize>() as f64 / 100.0).max(1e-9);
    let attempts =
        [false, true].into_iter().filter(|&with_bulk| !with_bulk || shapes.len() <= FEW_SHAPES).flat_map(|with_bulk| {
            let left = shapes.iter().map(|shape| shape.count).collect();
            let mut packer = Packer { shapes, machines, offered: &offered, worths: Vec::new(), left, work: 0 };
            let bulk = if with_bulk { packer.bulk() } else { Vec::new() };
            packer.worths = shapes.iter().map(|shape| dot(prices, shape.need) + least).collect();
            packer.work = 0;
            (0..MOST_ROUNDS).map_while(move |_| (packer.work < WORK).then(|| [bulk.clone(), packer.round()].concat()))
        });
    let price = |bought: &[(usize, Load)]| bought.iter().map(|(value, _)| machines[*value].price).sum::<f64>();
    attempts.min_by(|a, b| price(a).total_cmp(&price(b))).unwrap_or_default()
}
