//! Figures as people read them.

use std::fmt::{self, Display};

/// It drops only figures after the point.
fn three_figures(number: f64) -> f64 {
    let precision = 10f64.powi(2 - number.max(1.0).log10().min(2.0) as i32);
    (number * precision).round() / precision
}

/// Shown in binary units, to three figures at most: `1.5 GB`.
#[derive(Clone, Copy)]
pub struct ByteSize(pub usize);

impl Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0 | 1).ilog2() / 10;
        let unit = ["B", "KB", "MB", "GB", "TB", "PB", "EB"][power as usize];
        write!(f, "{} {unit}", three_figures(self.0 as f64 / 1024f64.powi(power as i32)))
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

/// Exact up to 9999, and then to three figures: `1.21M`.
#[derive(Clone, Copy)]
pub struct Count(pub u64);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = if self.0 < 10_000 { 0 } else { (self.0.ilog10() / 3).min(4) };
        let scaled = three_figures(self.0 as f64 / 1000f64.powi(power as i32));
        write!(f, "{scaled}{}", ["", "K", "M", "B", "T"][power as usize])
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
        assert_eq!([9999, 66_975, 1_213_312].map(|count| Count(count).to_string()), ["9999", "67K", "1.21M"]);
    }
}
