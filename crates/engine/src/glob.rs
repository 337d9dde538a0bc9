//! Redis's glob dialect: `*`, `?`, `[a-z]`, `[^a]` and backslash escapes.

/// As in Redis, a pattern with more runs of `*` than this matches nothing.
const MAX_STARS: usize = 1000;
/// A match may take this many steps for each byte of its pattern and text, and then counts as failed. That is enough
/// unless both are longer than this, and the pattern nearly matches almost everywhere.
const STEPS_PER_BYTE: usize = 256;

/// Only the last `*` is ever retried.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    let mut retry: Option<(&[u8], &[u8])> = None;
    let (mut stars, mut steps_left) = (0, STEPS_PER_BYTE * (pattern.len() + text.len()));
    loop {
        if let [b'*', rest @ ..] = pattern {
            stars += usize::from(!rest.starts_with(b"*"));
            if rest.is_empty() || stars > MAX_STARS {
                return stars <= MAX_STARS;
            }
            pattern = rest;
            retry = Some((rest, text));
            continue;
        }
        let Some((&byte, after)) = text.split_first() else { return pattern.is_empty() };
        let (matched, rest) = match_one(pattern, byte);
        if matched {
            (pattern, text) = (rest, after);
        } else if let Some((from, [_, later @ ..])) = retry
            && let Some(left) = steps_left.checked_sub(from.len() - rest.len())
        {
            (pattern, text, steps_left) = (from, later, left);
            retry = Some((from, later));
        } else {
            return false;
        }
    }
}

/// Whether the pattern's first element matches `byte`, and the rest of the pattern.
fn match_one(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', rest @ ..] => {
            let (member, rest) = match_class(rest, byte);
            (!member, rest)
        }
        [b'[', rest @ ..] => match_class(rest, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    }
}

fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut member = false;
    loop {
        let (a, b, rest) = match class {
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [] => return (member, class),
            [b']', rest @ ..] => return (member, rest),
            [a, b'-', b, rest @ ..] => (a, b, rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        member |= (a.min(b)..=a.max(b)).contains(&&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_matches_what_it_should() {
        for (pattern, yes, no) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "hllo", "hellox"),
            ("h[ae]llo", "hallo", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("h[b-a]llo", "hallo", "hcllo"),
            (r"a\*", "a*", "ab"),
            (r"[\]]", "]", "["),
            ("*a*b", "xaxbxb", "xaxbx"),
            ("[ab", "a", "c"),
            ("", "", "a"),
        ] {
            assert!(matches(pattern.as_bytes(), yes.as_bytes()), "{pattern} {yes}");
            assert!(!matches(pattern.as_bytes(), no.as_bytes()), "{pattern} {no}");
        }
    }

    #[test]
    fn only_a_long_pattern_that_nearly_matches_a_long_text_everywhere_runs_out_of_steps() {
        let finds = |run: usize, filler: &str, len: usize| {
            let end = "a".repeat(run) + "b";
            matches(format!("*{end}").as_bytes(), (filler.repeat(len) + &end).as_bytes())
        };
        assert!(finds(254, "a", 100_000) && finds(100_000, "a", 255) && finds(100_000, "c", 100_000));
        assert!(!finds(100_000, "a", 100_000));
    }

    #[test]
    fn many_stars_do_not_backtrack() {
        assert!(!matches(("a*".repeat(5000) + "b").as_bytes(), &[b'a'; 20_000]));
    }
}
