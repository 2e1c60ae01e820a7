//! Chance from a seed. It is SplitMix64, written out so that no upgrade changes what a seed means.

use std::ops::Range;
use std::time::Duration;

#[derive(Clone)]
pub struct Dice(pub u64);

impl Dice {
    fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Dice of their own, for what runs side by side.
    pub fn split(&mut self) -> Self {
        Self(self.roll())
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.roll() % bound as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.below(among.len())].clone()
    }

    pub fn seconds(&mut self, Range { start, end }: Range<usize>) -> Duration {
        Duration::from_millis((start * 1000 + self.below((end - start) * 1000)) as u64)
    }

    /// So many cards, from a deck that is shuffled whenever it runs out, each with its time.
    pub fn deal<T: Clone>(&mut self, deck: &[T], count: usize, over: Duration) -> Vec<(Duration, T)> {
        let (mut left, gap) = (Vec::new(), over.as_millis() as usize / count);
        let mut card = |nth: usize| {
            if left.is_empty() {
                left = deck.to_vec();
            }
            let at = Duration::from_millis((nth * gap + self.below(gap)) as u64);
            (at, left.swap_remove(self.below(left.len())))
        };
        (0..count).map(&mut card).collect()
    }
}
