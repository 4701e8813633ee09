//! The exact sum of floats, by Shewchuk's method, which Python's `math.fsum` uses too.

use rillway_record::DataError;
use smallvec::SmallVec;

use crate::arithmetic::finite;

/// Floats whose bits do not overlap, from the smallest in size, and none of them zero. Mostly there are one or two.
#[derive(Clone, Default)]
pub(super) struct FloatSum(SmallVec<[f64; 2]>);

/// The rounded sum, and exactly what rounding took from it.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let (large, small) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
    let sum = large + small;
    (sum, small - (sum - large))
}

impl FloatSum {
    pub fn parts(&self) -> &[f64] {
        &self.0
    }

    pub fn add(&mut self, mut carried: f64) -> Result<(), DataError> {
        self.0.retain(|part| {
            (carried, *part) = two_sum(carried, *part);
            *part != 0.0
        });
        if carried != 0.0 {
            self.0.push(carried);
        }
        finite(carried).map(drop)
    }

    /// The float that is nearest to the sum.
    pub fn nearest(&self) -> f64 {
        let mut parts = self.0.iter().rev();
        let (mut sum, mut lost) = (0.0, 0.0);
        while lost == 0.0
            && let Some(part) = parts.next()
        {
            (sum, lost) = two_sum(sum, *part);
        }
        // If what was lost is just half a last bit, the parts below it break the tie.
        let beyond = sum + 2.0 * lost;
        if parts.next().is_some_and(|next| (*next < 0.0) == (lost < 0.0)) && beyond - sum == 2.0 * lost {
            beyond
        } else {
            sum
        }
    }
}
