//! Selects the names to suggest for one that matched nothing.

const MAX_SUGGESTION_COUNT: usize = 3;
/// The minimum similarity of a suggestion, where 1 means equal apart from case.
const MIN_SIMILARITY: f64 = 0.5;
/// The length of the prefix that is compared. The edit distance takes quadratic time, and C++ names can be very long.
const MAX_COMPARED_LEN: usize = 96;

fn get_similarity(name: &str, candidate: &str) -> f64 {
    let [name, candidate] = [name, candidate].map(str::to_ascii_lowercase);
    let is_substring =
        name.len().min(candidate.len()) >= 3 && (candidate.contains(&name) || name.contains(&candidate));
    let [name, candidate] =
        [&name, &candidate].map(|text| &text[..text.floor_char_boundary(MAX_COMPARED_LEN)]);
    let similarity = strsim::normalized_damerau_levenshtein(name, candidate);
    if is_substring { f64::midpoint(similarity, 1.0) } else { similarity }
}

/// Returns up to three distinct `candidates` that resemble `name`, most similar first.
pub fn find_nearest_names<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let scored = candidates.into_iter().map(|candidate| (get_similarity(name, candidate), candidate));
    let mut similar = Vec::from_iter(scored.filter(|(similarity, _)| *similarity >= MIN_SIMILARITY));
    similar.sort_unstable_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(right.1)));
    similar.dedup();
    similar.into_iter().take(MAX_SUGGESTION_COUNT).map(|(_, candidate)| candidate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typos_and_substrings_are_suggested() {
        let candidates = ["reduce", "_Z5saxpyifPfS_", "saxpy2", "saxpy2", "copy"];
        assert_eq!(find_nearest_names("saxpy", candidates), ["saxpy2", "_Z5saxpyifPfS_"]);
        assert_eq!(find_nearest_names("Redcue", candidates), ["reduce"]);
        assert!(find_nearest_names("transpose", candidates).is_empty());
    }
}
