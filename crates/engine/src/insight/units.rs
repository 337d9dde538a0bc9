//! Figures as people read them.

use std::fmt::{self, Display};

/// Shown in binary units, to three figures at most: `1.5 GB`.
#[derive(Clone, Copy)]
pub struct ByteSize(pub usize);

impl Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0 | 1).ilog2() / 10;
        let scaled = self.0 as f64 / 1024f64.powi(power as i32);
        let precision = 10f64.powi(2 - scaled.max(1.0).log10().min(2.0) as i32);
        let unit = ["B", "KB", "MB", "GB", "TB", "PB", "EB"][power as usize];
        write!(f, "{} {unit}", (scaled * precision).round() / precision)
    }
}

/// A length of time, in the largest unit that it has two of: `90 seconds`.
#[derive(Clone, Copy)]
pub struct Millis(pub u64);

impl Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let units = [(86_400_000, "days"), (3_600_000, "hours"), (60_000, "minutes"), (1000, "seconds")];
        let (millis, unit) = units.into_iter().find(|&(millis, _)| self.0 >= 2 * millis).unwrap_or((1, "ms"));
        write!(f, "{} {unit}", (self.0 + millis / 2) / millis)
    }
}

/// A share from 0 to 1: `12.5%`.
#[derive(Clone, Copy)]
pub struct Percent(pub f64);

impl Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1000.0).round() / 10.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_three_figures_at_most() {
        let shown = [0, 1023, 1536, 64 << 20, 12_945_000, 300_000_000_000].map(|bytes| ByteSize(bytes).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "1.5 KB", "64 MB", "12.3 MB", "279 GB"]);
    }
}
