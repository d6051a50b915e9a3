//! Pairs the items of two lists by similarity.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

/// The number of unmatched items per list whose similarity is computed. The comparison is quadratic.
const MAX_COMPARED_ITEMS: usize = 512;

pub trait Similarity {
    /// Equal items have equal fingerprints.
    fn get_fingerprint(&self) -> u64;
    fn compute_similarity(&self, other: &Self) -> usize;
}

/// Returns the multiset difference `items - others`. Each item is wrapped in `Some` for the caller to take.
fn find_unmatched<'a, T: Similarity>(items: &'a [T], others: &[T]) -> Vec<Option<&'a T>> {
    let mut counts = FxHashMap::<u64, isize>::default();
    others.iter().for_each(|other| *counts.entry(other.get_fingerprint()).or_default() += 1);
    let is_unmatched = |item: &&T| {
        let count = counts.entry(item.get_fingerprint()).or_default();
        *count -= 1;
        *count < 0
    };
    items.iter().filter(is_unmatched).map(Some).collect()
}

/// Skips the items that both lists have, and pairs the rest greedily by similarity. Unpaired items come last.
pub fn pair_unequal_items<'a, T: Similarity>(left: &'a [T], right: &'a [T]) -> Vec<[Option<&'a T>; 2]> {
    let (mut left, mut right) = (find_unmatched(left, right), find_unmatched(right, left));
    let mut candidates = Vec::new();
    for (i, left_item) in left.iter().flatten().take(MAX_COMPARED_ITEMS).enumerate() {
        for (j, right_item) in right.iter().flatten().take(MAX_COMPARED_ITEMS).enumerate() {
            candidates.push((Reverse(left_item.compute_similarity(right_item)), i.abs_diff(j), i, j));
        }
    }
    candidates.sort_unstable();
    let mut pairs = Vec::new();
    for (.., i, j) in candidates {
        if left[i].is_some() && right[j].is_some() {
            pairs.push((i, [left[i].take(), right[j].take()]));
        }
    }
    pairs.sort_by_key(|(left_index, _)| *left_index);
    let (mut left, mut right) = (left.into_iter().flatten(), right.into_iter().flatten());
    let remaining = std::iter::from_fn(|| {
        Some([left.next(), right.next()]).filter(|pair| pair.iter().any(Option::is_some))
    });
    pairs.into_iter().map(|(_, pair)| pair).chain(remaining).collect()
}
