//! The 80-bit floats in which Redis on x86-64 does INCRBYFLOAT, so that 0.1 + 0.2 prints as 0.3.

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round};

pub type LongDouble = X87DoubleExtended;

const MAX_TEXT: usize = 5 * 1024;
const DECIMALS: u32 = 17;

/// Infinities pass; NaN, and digits that overflow or underflow to zero, do not.
pub fn parse(text: &[u8]) -> Option<LongDouble> {
    let text = str::from_utf8(text).ok().filter(|text| (1..MAX_TEXT).contains(&text.len()))?.to_ascii_lowercase();
    match text.strip_prefix(['+', '-']).unwrap_or(&text) {
        "inf" | "infinity" => {
            return Some(if text.starts_with('-') { -LongDouble::INFINITY } else { LongDouble::INFINITY });
        }
        hex if hex.starts_with("0x") && !hex.contains('p') => {}
        decimal if !decimal.split('e').next()?.contains(|digit: char| digit.is_ascii_digit()) => {
            return None;
        }
        _ if !text.ends_with(|last: char| last.is_ascii_digit() || last == '.') => return None,
        _ => {}
    }
    ebb_resp::number::parse_finite(text)
}

/// The double at or just above a value, so that a tiny positive one is not zero.
pub fn to_f64(value: LongDouble) -> f64 {
    let double: Double = value.convert_r(Round::TowardPositive, &mut false).value;
    f64::from_bits(double.to_bits() as u64)
}

/// The sum, unless it is infinite or NaN.
pub fn add(a: LongDouble, b: LongDouble) -> Option<LongDouble> {
    Some((a + b).value).filter(|sum| sum.is_finite())
}

/// A finite value with 17 decimals, less trailing zeros, and never an exponent.
pub fn format(value: LongDouble) -> String {
    let bits = value.to_bits();
    let (significand, exponent) = (bits as u64, ((bits >> 64) as i32 & 0x7fff).max(1) - 16383 - 63);
    let digits =
        if exponent >= 0 { whole(significand, exponent as u32) } else { fractional(significand, -exponent as u32) };
    if value.is_negative() && digits != "0" { format!("-{digits}") } else { digits }
}

/// `significand * 2^shift`, by long multiplication in base 10^9.
fn whole(significand: u64, shift: u32) -> String {
    const BASE: u128 = 1_000_000_000;
    let mut limbs = vec![1];
    let powers = std::iter::repeat_n(1 << 63, shift as usize / 63);
    for factor in powers.chain([1 << (shift % 63), significand]) {
        let mut carry = 0;
        for limb in &mut limbs {
            carry += *limb * u128::from(factor);
            (*limb, carry) = (carry % BASE, carry / BASE);
        }
        while carry > 0 {
            limbs.push(carry % BASE);
            carry /= BASE;
        }
    }
    limbs.iter().rev().map(|limb| format!("{limb:09}")).collect::<String>().trim_start_matches('0').to_owned()
}

/// `significand / 2^shift`, rounded to even at the last decimal.
fn fractional(significand: u64, shift: u32) -> String {
    let (unit, shift) = (10u128.pow(DECIMALS), shift.min(127));
    let exact = u128::from(significand) * unit;
    let rounded = (exact + (1 << (shift - 1)) - 1 + (exact >> shift & 1)) >> shift;
    let text = format!("{}.{:017}", rounded / unit, rounded % unit);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_print_as_in_redis() {
        for (a, b, sum) in [
            ("0.1", "0.2", "0.3"),
            ("10.5", "-10.5", "0"),
            ("5.0e3", "0x10", "5016"),
            ("-1e-30", "0", "0"),
            ("1e20", "0", "100000000000000000000"),
            ("17179869184", "1.5", "17179869185.5"),
            ("1234.1", "0", "1234.09999999999999998"),
        ] {
            assert_eq!(format(add(parse(a.as_bytes()).unwrap(), parse(b.as_bytes()).unwrap()).unwrap()), sum);
        }
    }

    #[test]
    fn only_numbers_parse() {
        for bad in ["", " 1", "1 ", "nan", "1e5000", "1e-5000", ".", "1e", "e5", "-", "1.2.3", "0x"] {
            assert!(parse(bad.as_bytes()).is_none(), "{bad}");
        }
    }
}
