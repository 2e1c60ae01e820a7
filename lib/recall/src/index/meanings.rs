//! Vectors, side by side in one block.

use crate::Vector;

/// Of the fixed-point sums, which unlike floats keep no trace of what was taken out.
const UNIT: f32 = 65_536.0;
/// The largest value of a query: with it, no product of two vectors overflows.
const QUERY_RANGE: f32 = 1024.0;

#[derive(Default)]
pub struct Meanings {
    /// A row for each slot.
    values: Vec<i8>,
    /// By slot: what makes its row one long, or zero where there is no vector.
    scales: Vec<f32>,
    sum: Vec<i64>,
    count: usize,
}

impl Meanings {
    /// A vector of another size is from another model, and drives out all before it.
    pub fn set(&mut self, slot: usize, Vector(values): &Vector) {
        let scale = scale(values);
        if scale > 0.0 && values.len() != self.sum.len() {
            *self = Self { sum: vec![0; values.len()], ..Self::default() };
        }
        self.remove(slot);
        if scale > 0.0 {
            self.scales.resize(self.scales.len().max(slot + 1), 0.0);
            self.values.resize(self.scales.len() * values.len(), 0);
            self.values[slot * values.len()..][..values.len()].copy_from_slice(values);
            self.scales[slot] = scale;
            self.count += 1;
            self.add_to_sum(slot, 1);
        }
    }

    pub fn remove(&mut self, slot: usize) {
        if self.has(slot) {
            self.add_to_sum(slot, -1);
            self.values[slot * self.sum.len()..][..self.sum.len()].fill(0);
            self.scales[slot] = 0.0;
            self.count -= 1;
        }
    }

    pub fn has(&self, slot: usize) -> bool {
        self.scales.get(slot).is_some_and(|scale| *scale > 0.0)
    }

    /// For each of `slots`, how much nearer it is to the query than to the average document. By nearness
    /// alone, bland texts would come up for every query.
    pub fn scores(&self, Vector(query): &Vector, slots: &[usize]) -> Vec<Option<f32>> {
        if query.len() != self.sum.len() {
            return vec![None; slots.len()];
        }
        let (scale, all) = (scale(query), UNIT * self.count as f32);
        let centred =
            query.iter().zip(&self.sum).map(|(&value, &sum)| f32::from(value) * scale - sum as f32 / all);
        let query: Vec<i16> = centred.map(|value| (value * QUERY_RANGE).round() as i16).collect();
        let score = |slot: usize| {
            dot(&self.values[slot * query.len()..][..query.len()], &query) as f32 * self.scales[slot]
                / QUERY_RANGE
        };
        slots.iter().map(|&slot| self.has(slot).then(|| score(slot))).collect()
    }

    fn add_to_sum(&mut self, slot: usize, sign: i64) {
        let (row, scale) = (&self.values[slot * self.sum.len()..], self.scales[slot] * UNIT);
        for (sum, &value) in self.sum.iter_mut().zip(row) {
            *sum += sign * (f32::from(value) * scale) as i64;
        }
    }
}

fn scale(values: &[i8]) -> f32 {
    let squares: i64 = values.iter().map(|&value| i64::from(value).pow(2)).sum();
    if squares == 0 { 0.0 } else { (squares as f32).sqrt().recip() }
}

/// In whole numbers, because a sum of floats may not be reordered, and so does not vectorise.
fn dot(row: &[i8], query: &[i16]) -> i32 {
    row.iter().zip(query).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
}
