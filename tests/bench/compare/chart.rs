//! Draws the headline measures at the largest size as one SVG of bar charts.

use std::fmt::Write as _;

use crate::contender::Contender;
use crate::figures::{Figures, Measure, quantile, rounded};

const PANELS: [Measure; 6] = [
    Measure::ColdCpu,
    Measure::SettledMemory,
    Measure::ColdTime,
    Measure::PeakMemory,
    Measure::RestartFirstEdit,
    Measure::EditMedian,
];
const PANEL_WIDTH: usize = 420;
const PANEL_HEIGHT: usize = 170;
const LONGEST_BAR: f64 = 230.0;

pub fn draw(figures: &Figures) -> String {
    let size = figures.largest_size();
    let (width, height) = (2 * PANEL_WIDTH, 40 + PANELS.len() / 2 * PANEL_HEIGHT);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="22" font-size="15">{size} WebApps, medians; shorter is better</text>
"##
    );
    for (index, measure) in PANELS.into_iter().enumerate() {
        let (x, y) = (10 + index % 2 * PANEL_WIDTH, 54 + index / 2 * PANEL_HEIGHT);
        let _ = writeln!(svg, r#"<text x="{x}" y="{y}" font-weight="bold">{}</text>"#, measure.title());
        let median =
            |contender: &Contender| Some((*contender, quantile(figures.values(size, measure, *contender)?, 0.5)));
        let bars: Vec<_> = figures.contenders.iter().filter_map(median).collect();
        let greatest = bars.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
        for (row, (contender, value)) in bars.into_iter().enumerate() {
            let (left, top, length) = (x + 125, y + 10 + row * 22, (value / greatest * LONGEST_BAR).ceil() as usize);
            let colour = if contender == Contender::Offshoot { "#2a7f4f" } else { "#a8b0b8" };
            let (name, value, baseline, end) = (contender.name(), rounded(value), top + 13, left + length + 6);
            let _ = writeln!(
                svg,
                r#"<text x="{x}" y="{baseline}">{name}</text><rect x="{left}" y="{top}" width="{length}" height="16" fill="{colour}"/><text x="{end}" y="{baseline}">{value}</text>"#
            );
        }
    }
    svg + "</svg>\n"
}
