//! The README's chart, drawn from the figures in `docs/benchmarks.md`. `UPDATE_DOCS=1` draws it again.

use std::fmt::Write;
use std::fs;

const FIGURES: &str = include_str!("../../../docs/benchmarks.md");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/chart.svg");

/// How a row of the figures starts, its title, and which way is better.
const PANELS: [(&str, &str, &str); 6] = [
    ("90% GET, 10% SET EX, pipeline 16", "GET and SET per core, pipeline 16", "more"),
    ("SET EX into a full allkeys-lru", "SET into a full cache per core, pipeline 16", "more"),
    ("a 20 B key and 64 B value with a TTL", "Overhead of a key with a TTL", "less"),
    ("2M keys with one deadline", "Time to expire 2M keys", "less"),
    ("256 MB cache, values of 50 B", "Peak memory of a 256 MB cache", "less"),
    ("peak memory during BGSAVE", "Memory in a snapshot, over that before", "less"),
];
const SERVERS: [(&str, &str); 3] = [("Ebb", "#0b7285"), ("Redis", "#adb5bd"), ("Valkey", "#adb5bd")];
const WIDTH: usize = 420;
const HEIGHT: usize = 104;

fn draw() -> Result<String, std::fmt::Error> {
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {0} {1}' width='{0}' height='{1}' font-family='sans-serif' font-size='13' \
         fill='#212529'>\n<rect width='100%' height='100%' rx='6' fill='#fff'/>\n",
        2 * WIDTH,
        PANELS.len() / 2 * HEIGHT + 10
    );
    for (index, (start, title, better)) in PANELS.into_iter().enumerate() {
        let row = FIGURES.lines().find(|line| line.starts_with(&format!("| {start}"))).expect(start);
        let cells: Vec<_> = row.split(" | ").skip(1).take(SERVERS.len()).collect();
        let value =
            |cell: &str| cell.trim_end_matches(|letter: char| !letter.is_ascii_digit()).parse::<f64>().expect(row);
        let most = super::lab::greatest(cells.iter().map(|cell| value(cell)));
        writeln!(svg, "<g transform='translate({} {})'>", index % 2 * WIDTH + 16, index / 2 * HEIGHT + 26)?;
        writeln!(
            svg,
            "<text><tspan font-weight='bold'>{title}</tspan><tspan fill='#6c757d'> ({better} is better)</tspan></text>"
        )?;
        for (line, ((name, colour), cell)) in SERVERS.into_iter().zip(cells).enumerate() {
            let (y, len) = (23 + 21 * line, (value(cell) / most * 260.0) as usize);
            writeln!(svg, "<text y='{y}'>{name}</text><text x='{}' y='{y}'>{cell}</text>", len + 58)?;
            writeln!(svg, "<rect x='52' y='{}' width='{len}' height='16' fill='{colour}'/>", y - 13)?;
        }
        svg += "</g>\n";
    }
    Ok(svg + "</svg>\n")
}

#[test]
fn the_chart_is_current() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(CHART, draw().unwrap()).unwrap();
    }
    assert_eq!(fs::read_to_string(CHART).unwrap(), draw().unwrap(), "run `UPDATE_DOCS=1 cargo test -p xtask current`");
}
