//! Points on the Earth, and their 52-bit geohashes, which are the scores of a sorted set.
//!
//! The constants and the order of the arithmetic are those that give Redis's digits.

pub const EARTH_RADIUS_METERS: f64 = 6_372_797.560_856;
/// The bits of each coordinate in a score.
pub const BITS: u32 = 26;

/// The values of a coordinate, from minus this many degrees to plus as many.
#[derive(Clone, Copy)]
pub struct Axis(pub f64);

pub const LONGITUDE: Axis = Axis(180.0);
/// As far as the Web Mercator projection reaches.
pub const LATITUDE: Axis = Axis(85.051_128_78);

impl Axis {
    /// Which of 2^`bits` equal slices holds a coordinate.
    pub fn slice(self, degrees: f64, bits: u32) -> i64 {
        ((degrees + self.0) / (2.0 * self.0) * f64::from(1 << bits)).floor() as i64
    }

    fn middle(self, slice: u32) -> f64 {
        let edge = |slice: u32| -self.0 + f64::from(slice) / f64::from(1 << BITS) * (2.0 * self.0);
        self.clamp((edge(slice) + edge(slice.wrapping_add(1))) / 2.0)
    }

    pub fn clamp(self, degrees: f64) -> f64 {
        degrees.clamp(-self.0, self.0)
    }
}

/// Runs of 1, 2, 4 ... 32 set bits, with as many clear bits between.
const COMBS: [u64; 6] = [u64::MAX / 3, u64::MAX / 5, u64::MAX / 17, u64::MAX / 257, u64::MAX / 65_537, u64::MAX >> 32];

/// The geohash of a cell: the bits of its two slices in turn, longitude first.
pub fn interleave(longitude: i64, latitude: i64) -> u64 {
    let spread = |slice: i64| {
        (0..5).rev().fold(slice as u64 % (2 << BITS), |bits, step| (bits | bits << (1 << step)) & COMBS[step])
    };
    spread(longitude) << 1 | spread(latitude)
}

/// Every other bit of `hash`, from the lowest.
fn even_bits(hash: u64) -> u32 {
    (0..5).fold(hash & COMBS[0], |bits, step| (bits | bits >> (1 << step)) & COMBS[step + 1]) as u32
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn new(longitude: f64, latitude: f64) -> Option<Self> {
        (longitude.abs() <= LONGITUDE.0 && latitude.abs() <= LATITUDE.0).then_some(Self { longitude, latitude })
    }

    /// The middle of the cell that a score names. Any score names some point.
    pub fn from_score(score: f64) -> Self {
        let hash = match score {
            ..0.0 => score as i64 as u64,
            _ if score < 2f64.powi(64) => score as u64,
            _ => 0,
        };
        Self { longitude: LONGITUDE.middle(even_bits(hash >> 1)), latitude: LATITUDE.middle(even_bits(hash)) }
    }

    pub fn score(self) -> f64 {
        self.hash(LATITUDE) as f64
    }

    fn hash(self, latitude: Axis) -> u64 {
        interleave(LONGITUDE.slice(self.longitude, BITS), latitude.slice(self.latitude, BITS))
    }

    /// The standard geohash, which reaches the poles. There are bits for ten of its eleven characters.
    pub fn text(self) -> [u8; 11] {
        const DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let hash = self.hash(Axis(90.0));
        std::array::from_fn(|index| match (2 * BITS as usize).checked_sub(5 * (index + 1)) {
            Some(shift) => DIGITS[(hash >> shift) as usize % DIGITS.len()],
            None => DIGITS[0],
        })
    }

    /// By the haversine formula.
    pub fn meters_to(self, other: Self) -> f64 {
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        if across == 0.0 {
            return EARTH_RADIUS_METERS * (to - from).abs();
        }
        let up = ((to - from) / 2.0).sin();
        2.0 * EARTH_RADIUS_METERS * (up * up + from.cos() * to.cos() * across * across).sqrt().asin()
    }
}
