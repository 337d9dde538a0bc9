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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_three_figures_at_most() {
        let shown = [0, 1023, 1536, 64 << 20, 12_945_000, 300_000_000_000].map(|bytes| ByteSize(bytes).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "1.5 KB", "64 MB", "12.3 MB", "279 GB"]);
    }
}
