//! Generates Poisson values by inverting the cumulative distribution function. The values differ from
//! cuRAND's.

pub fn is_poisson_mean(mean: f64) -> bool {
    mean > 0.0 && mean <= 400_000.0
}

pub struct Poisson {
    min_value: u32,
    /// For each value from `min_value` on, the least word that maps to a greater value.
    thresholds: Vec<u64>,
    /// The guide table: for each value of a word's high bits, the index in `thresholds` at which the search
    /// starts.
    guide: Vec<u32>,
}

impl Poisson {
    pub fn new(mean: f64) -> Self {
        // The probability of a value further than `radius` from `mean` is far below 2^-32.
        let radius = 8.0 * mean.sqrt() + 16.0;
        let (min_value, max_value) = ((mean - radius).max(0.0) as u32, (mean + radius) as u32);
        let (mut weight, mut total) = (1.0, 0.0);
        let cumulative_weights = (min_value..=max_value).map(|value| {
            total += weight;
            weight *= mean / f64::from(value + 1);
            total
        });
        let cumulative_weights: Vec<f64> = cumulative_weights.collect();
        let thresholds: Vec<_> =
            cumulative_weights.iter().map(|sum| (sum / total * 2f64.powi(32)).round() as u64).collect();
        let (bucket_count, mut index) = (4 * thresholds.len().next_power_of_two() as u64, 0);
        let guide = (0..bucket_count).map(|bucket| {
            index += thresholds[index..]
                .iter()
                .take_while(|threshold| **threshold <= (bucket << 32) / bucket_count)
                .count();
            index as u32
        });
        Self { min_value, guide: guide.collect(), thresholds }
    }

    pub fn sample(&self, word: u32) -> u32 {
        let word = u64::from(word);
        let mut index = self.guide[((word * self.guide.len() as u64) >> 32) as usize];
        while self.thresholds[index as usize] <= word {
            index += 1;
        }
        self.min_value + index
    }
}
