//! The result as SVG: a panel of time over size for each pattern, number of components and mode.

use std::ops::Range;

use haloex::Memory;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::report::{Kind, Report, Row};

const PANEL: (u32, u32) = (440, 330);
const HEADER_HEIGHT: u32 = 64;
const MOST_COLUMNS: usize = 3;
const FONT: &str = "sans-serif";

/// Colours that stay apart for colour-blind readers.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const LIMIT_COLOUR: RGBColor = RGBColor(150, 150, 150);

type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

pub fn draw(report: &Report) -> Drawn<String> {
    let (mut panels, mut names) = (Vec::<Vec<&Row>>::new(), Vec::new());
    for row in &report.rows {
        let panel_of = |row: &Row| (row.key.memory, row.key.pattern, row.key.components, row.mode);
        match panels.iter_mut().find(|panel| panel_of(panel[0]) == panel_of(row)) {
            Some(panel) => panel.push(row),
            None => panels.push(vec![row]),
        }
        for figure in row.figures.iter().filter(|figure| figure.microseconds.is_some()) {
            if !names.contains(&(figure.name.as_str(), figure.kind)) {
                names.push((&figure.name, figure.kind));
            }
        }
    }
    let columns = if panels.len() == 4 { 2 } else { panels.len().clamp(2, MOST_COLUMNS) };
    let (rows, mut svg) = (panels.len().div_ceil(columns), String::new());
    {
        let size = (columns as u32 * PANEL.0, rows as u32 * PANEL.1 + HEADER_HEIGHT);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        let (header, body) = page.split_vertically(HEADER_HEIGHT);
        draw_legend(&header.titled(&report.to_string(), (FONT, 16))?, &names)?;
        for (area, mut panel) in body.split_evenly((rows, columns)).iter().zip(panels) {
            panel.sort_by_key(|row| row.key.size);
            draw_panel(area, &panel, &names)?;
        }
        page.present()?;
    }
    Ok(svg)
}

/// A candidate has the same colour in all panels: that of its place among the names.
fn style(place: usize, kind: Kind) -> ShapeStyle {
    let colour = if kind == Kind::Limit { LIMIT_COLOUR } else { COLOURS[place % COLOURS.len()] };
    colour.filled().stroke_width(if kind == Kind::Haloex { 3 } else { 1 })
}

fn draw_legend(area: &DrawingArea<SVGBackend, Shift>, names: &[(&str, Kind)]) -> Drawn<()> {
    let mut left = 64;
    for (place, &(name, kind)) in names.iter().enumerate() {
        area.draw(&PathElement::new([(left, 20), (left + 20, 20)], style(place, kind).stroke_width(3)))?;
        area.draw(&Text::new(name, (left + 25, 15), (FONT, 15)))?;
        left += 45 + 7 * name.chars().count() as i32;
    }
    Ok(())
}

/// Powers of ten within the range, and twice and five times them if it is short.
fn ticks(range: &Range<f64>) -> Vec<f64> {
    let steps: &[f64] = if range.end / range.start < 300.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
    let all = (-3..9).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
    all.filter(|tick| range.contains(tick)).collect()
}

fn draw_panel(area: &DrawingArea<SVGBackend, Shift>, rows: &[&Row], names: &[(&str, Kind)]) -> Drawn<()> {
    let points = |name: &str| -> Vec<(f64, f64)> {
        let time = |row: &Row| {
            row.figures.iter().find(|figure| figure.name == name)?.microseconds.filter(|time| *time > 0.0)
        };
        rows.iter().filter_map(|row| Some((row.key.size as f64, time(row)?))).collect()
    };
    let times = || names.iter().flat_map(|(name, _)| points(name)).map(|(_, time)| time);
    let (Some(fastest), Some(slowest)) = (times().reduce(f64::min), times().reduce(f64::max)) else {
        return Ok(());
    };
    let (key, sizes) = (rows[0].key, rows.iter().map(|row| row.key.size as f64).collect::<Vec<_>>());
    let mode = if key.memory == Memory::Device { format!(", {}", rows[0].mode) } else { String::new() };
    let across = (sizes[0] / 1.5..sizes[sizes.len() - 1] * 1.5).log_scale().with_key_points(sizes);
    let up = fastest / 1.6..slowest * 1.6;
    let mut chart = ChartBuilder::on(area)
        .caption(format!("{} x {}, {}{mode}", key.pattern, key.components, key.memory), (FONT, 18))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(64)
        .build_cartesian_2d(across, up.clone().log_scale().with_key_points(ticks(&up)))?;
    let plain = |value: &f64| format!("{}", (value * 1e3).round() / 1e3);
    // In full, the labels of the largest sizes would run into each other.
    let short = |size: &f64| match size.round() as u64 {
        size if size.is_multiple_of(1 << 20) => format!("{}Mi", size >> 20),
        size if size.is_multiple_of(1 << 16) => format!("{}Ki", size >> 10),
        size => size.to_string(),
    };
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .x_desc(key.pattern.unit())
        .y_desc("microseconds per round")
        .x_label_formatter(&short)
        .y_label_formatter(&plain)
        .label_style((FONT, 14))
        .draw()?;
    for (place, &(name, kind)) in names.iter().enumerate() {
        chart.draw_series(LineSeries::new(points(name), style(place, kind)).point_size(2))?;
    }
    Ok(())
}
