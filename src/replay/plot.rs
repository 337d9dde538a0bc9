//! Miss ratio against memory, as SVG.

use anyhow::Result;
use ebb_engine::units::ByteSize;
use plotters::prelude::*;

use super::Run;

const SIZE: (u32, u32) = (900, 520);
const LEGEND_WIDTH: u32 = 190;
const FONT: (&str, u32) = ("sans-serif", 17);

/// `runs` are by policy, then by size.
pub fn svg(runs: &[Run]) -> Result<String> {
    let mut svg = String::new();
    draw(runs, SVGBackend::with_string(&mut svg, SIZE))?;
    Ok(svg)
}

fn draw(runs: &[Run], backend: SVGBackend) -> Result<()> {
    let mut policies: Vec<_> = runs.chunk_by(|a, b| a.policy == b.policy).collect();
    // The best lead the legend, get the strongest colours, and are drawn on top.
    policies.sort_by_key(|runs| runs.iter().map(|run| run.outcome.misses).sum::<u64>());
    let point = |run: &Run| (run.config.maxmemory as f64, run.outcome.miss_ratio().unwrap_or(0.0));
    let sizes: Vec<_> = policies[0].iter().map(|run| point(run).0).collect();
    let top = runs.iter().map(|run| point(run).1 * 1.08).fold(0.01, f64::max).min(1.02);

    let page = backend.into_drawing_area();
    page.fill(&WHITE)?;
    let (area, legend) = page.split_horizontally(SIZE.0 - LEGEND_WIDTH);
    let memory = (sizes[0] / 1.15..sizes[sizes.len() - 1] * 1.15).log_scale().with_key_points(sizes);
    let mut chart = ChartBuilder::on(&area)
        .caption("Read miss ratio by memory", (FONT.0, 22))
        .margin(16)
        .x_label_area_size(50)
        .y_label_area_size(70)
        .build_cartesian_2d(memory, 0.0..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style(FONT)
        .x_desc("maxmemory")
        .y_desc("miss ratio")
        .x_label_formatter(&|&bytes| ByteSize(bytes as usize).to_string())
        .draw()?;
    for (index, runs) in policies.iter().enumerate().rev() {
        // The palette's third colour is a yellow that white swallows.
        let colour = Palette99::pick(if index < 2 { index } else { index + 1 });
        chart.draw_series(LineSeries::new(runs.iter().map(point), colour.stroke_width(2)))?;
        chart.draw_series(runs.iter().map(|run| Circle::new(point(run), 4, colour.filled())))?;
        let y = 60 + 24 * index as i32;
        legend.draw(&Circle::new((10, y + 7), 5, colour.filled()))?;
        legend.draw(&Text::new(runs[0].policy, (24, y), FONT))?;
    }
    Ok(page.present()?)
}
