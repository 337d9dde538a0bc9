//! The area of a search, and the ranges of scores that cover it.
//!
//! The points of one geohash cell have consecutive scores. So a search picks a size of cell such that the centre's
//! and its eight neighbours cover the area, reads those that the area touches, and tests each point that it finds.

use std::f64::consts::FRAC_PI_2;
use std::ops::{Range, RangeInclusive};

use super::point::{BITS, EARTH_RADIUS_METERS, LATITUDE, LONGITUDE, Point, interleave};

/// Steps east and north, in the order in which Redis reads cells. It shows in the replies of unsorted searches.
const NEIGHBOURS: [(i64, i64); 9] = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];
const HALF_EQUATOR_METERS: f64 = 20_037_726.37;

/// In meters.
#[derive(Clone, Copy)]
pub enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

#[derive(Clone, Copy)]
pub struct Area {
    pub centre: Point,
    pub shape: Shape,
}

impl Area {
    /// The meters from the centre to a point, if it is inside.
    pub fn distance(self, point: Point) -> Option<f64> {
        let meters_north = (point.latitude - self.centre.latitude).to_radians().abs() * EARTH_RADIUS_METERS;
        match self.shape {
            // Most candidates are plainly too far, and this needs no sines.
            Shape::Circle { radius } if meters_north > radius * 1.001 + 1.0 => None,
            Shape::Circle { radius } => Some(self.centre.meters_to(point)).filter(|&meters| meters <= radius),
            Shape::Box { width, height } => {
                let corner = Point { latitude: point.latitude, ..self.centre };
                let inside = self.centre.meters_to(corner) <= height / 2.0 && point.meters_to(corner) <= width / 2.0;
                inside.then(|| self.centre.meters_to(point))
            }
        }
    }

    /// Ranges of scores that do not overlap, and hold every point of the area.
    pub fn cells(self) -> Vec<Range<f64>> {
        let mut bits = self.finest_bits();
        while bits > 1 && !self.reach(bits).iter().all(|r| *r.start() >= -1 && *r.end() <= 1) {
            bits -= 1;
        }
        let ([east, north], [column, row]) = (self.reach(bits), self.slices(bits));
        let (mut cells, size) = (Vec::new(), (1u64 << (2 * (BITS - bits))) as f64);
        for (x, y) in NEIGHBOURS.into_iter().filter(|(x, y)| east.contains(x) && north.contains(y)) {
            let wrapped = |slice: i64| slice.rem_euclid(1 << bits);
            let start = interleave(wrapped(column + x), wrapped(row + y)) as f64 * size;
            if !cells.contains(&(start..start + size)) {
                cells.push(start..start + size);
            }
        }
        cells
    }

    /// The bits of the smallest cell worth trying. Cells narrow towards the poles.
    fn finest_bits(self) -> u32 {
        let radius = match self.shape {
            Shape::Circle { radius } => radius,
            Shape::Box { width, height } => (width / 2.0).hypot(height / 2.0),
        };
        let narrowing = [66.0, 80.0].iter().filter(|&&l| self.centre.latitude.abs() > l).count();
        let bits = (HALF_EQUATOR_METERS / radius.abs()).log2().ceil() - 1.0 - narrowing as f64;
        bits.clamp(1.0, BITS.into()) as u32
    }

    fn slices(self, bits: u32) -> [i64; 2] {
        [LONGITUDE.slice(self.centre.longitude, bits), LATITUDE.slice(self.centre.latitude, bits)]
    }

    /// How many cells east and north of the centre's the area reaches, from least to most.
    fn reach(self, bits: u32) -> [RangeInclusive<i64>; 2] {
        let Point { longitude, latitude } = self.centre;
        let (half_width, half_height) = match self.shape {
            Shape::Circle { radius } => (radius, radius),
            Shape::Box { width, height } => (width / 2.0, height / 2.0),
        };
        let up = (half_height / EARTH_RADIUS_METERS).to_degrees();
        // The area spans the most longitude where it is nearest a pole.
        let narrowest = LATITUDE.clamp(latitude.abs() + up).to_radians().cos();
        let half_chord = (half_width / EARTH_RADIUS_METERS / 2.0).min(FRAC_PI_2).sin();
        let across = 2.0 * (half_chord / narrowest).min(1.0).asin().to_degrees();
        let [column, row] = self.slices(bits);
        let east = |degrees: f64| LONGITUDE.slice(longitude + degrees, bits) - column;
        let north = |degrees: f64| LATITUDE.slice(LATITUDE.clamp(latitude + degrees), bits) - row;
        [east(-across)..=east(across), north(-up)..=north(up)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_point_of_an_area_is_in_exactly_one_of_its_cells() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut near = |centre: f64, degrees: f64| centre + (rng.f64() * 2.0 - 1.0) * degrees;
        let mut inside = 0;
        for case in 0..4000 {
            let centre = Point { longitude: near(0.0, 180.0), latitude: near(0.0, LATITUDE.0) };
            let meters = 10f64.powf(near(4.5, 3.0));
            let shape = match case % 2 {
                0 => Shape::Circle { radius: meters },
                _ => Shape::Box { width: near(meters, meters), height: near(meters, meters) },
            };
            let (area, degrees) = (Area { centre, shape }, meters / 100_000.0);
            let cells = area.cells();
            for _ in 0..50 {
                let across = degrees / centre.latitude.to_radians().cos();
                let longitude = near(centre.longitude + 180.0, across).rem_euclid(360.0) - 180.0;
                let point = Point::new(longitude, near(centre.latitude, degrees));
                let Some(score) = point.map(Point::score) else { continue };
                if area.distance(Point::from_score(score)).is_some() {
                    assert_eq!(cells.iter().filter(|cell| cell.contains(&score)).count(), 1);
                    inside += 1;
                }
            }
        }
        assert!(inside > 50_000, "{inside}");
    }
}
