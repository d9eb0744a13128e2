//! Charts, as SVG.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

const SIZE: (u32, u32) = (560, 340);
const LEGEND_WIDTH: u32 = 165;
const FONT: (&str, u32) = ("sans-serif", 14);
const TITLE_FONT: (&str, u32) = ("sans-serif", 19);
const GRID: RGBColor = RGBColor(228, 228, 228);
/// Okabe and Ito's, which most colour-blind readers can tell apart, and a grey.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(204, 121, 167),
    RGBColor(0, 0, 0),
    RGBColor(150, 150, 150),
];

/// Points joined in order, on log scales.
pub struct Lines {
    pub title: String,
    pub axes: [&'static str; 2],
    pub series: Vec<Series>,
}

pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

impl Lines {
    pub fn svg(&self) -> Result<String> {
        let range = |coordinate: fn(&(f64, f64)) -> f64| {
            let values = || self.series.iter().flat_map(|series| &series.points).map(coordinate);
            (values().fold(f64::MAX, f64::min) / 1.5..values().fold(0.0, f64::max) * 1.5)
                .log_scale()
        };
        drawn(&self.title, |area| {
            let (plot, legend) = area.split_horizontally(SIZE.0 - LEGEND_WIDTH);
            let mut chart = frame(&plot, 55).build_cartesian_2d(range(|p| p.0), range(|p| p.1))?;
            let mut mesh = chart.configure_mesh();
            mesh.x_desc(self.axes[0]).x_labels(8).y_desc(self.axes[1]).label_style(FONT);
            mesh.bold_line_style(GRID).light_line_style(TRANSPARENT);
            mesh.x_label_formatter(&|&x| short(x)).y_label_formatter(&|&y| short(y)).draw()?;
            for ((line, Series { name, points }), colour) in
                (0..).zip(&self.series).zip(COLOURS.iter().cycle())
            {
                let style = colour.filled().stroke_width(2);
                let dot = if points.len() == 1 { 5 } else { 2 };
                chart
                    .draw_series(LineSeries::new(points.iter().copied(), style).point_size(dot))?;
                legend.draw(&Circle::new((4, 20 + 18 * line), 4, style))?;
                legend.draw(&Text::new(name.as_str(), (14, 15 + 18 * line), ("sans-serif", 13)))?;
            }
            Ok(())
        })
    }
}

/// Named lengths, each perhaps with a mark for comparison.
pub struct Bars {
    pub title: String,
    pub axis: &'static str,
    /// What the marks are.
    pub mark: &'static str,
    pub bars: Vec<(String, f64, Option<f64>)>,
}

impl Bars {
    pub fn svg(&self) -> Result<String> {
        let longest =
            self.bars.iter().map(|bar| bar.1.max(bar.2.unwrap_or(0.0))).fold(0.0, f64::max);
        // The first bar is at the top.
        let bars = || (0_i32..).zip(self.bars.iter().rev());
        let name = |&y: &f64| {
            bars().find(|bar| f64::from(bar.0) == y).map_or(String::new(), |bar| bar.1.0.clone())
        };
        let has_marks = self.bars.iter().any(|bar| bar.2.is_some());
        let marks = if has_marks {
            format!("; the black mark is the {}", self.mark)
        } else {
            String::new()
        };
        drawn(&self.title, |area| {
            let places = -0.5..self.bars.len() as f64 - 0.5;
            let mut chart = frame(area, 130).build_cartesian_2d(0.0..longest * 1.05, places)?;
            let mut mesh = chart.configure_mesh();
            mesh.x_desc(format!("{}{marks}", self.axis)).label_style(FONT).disable_y_mesh();
            mesh.bold_line_style(GRID).light_line_style(TRANSPARENT).y_labels(self.bars.len() + 1);
            mesh.x_label_formatter(&|&x| short(x)).y_label_formatter(&name).draw()?;
            for (place, &(_, length, mark)) in bars() {
                let (low, high) = (f64::from(place) - 0.3, f64::from(place) + 0.3);
                chart.draw_series([Rectangle::new(
                    [(0.0, low), (length, high)],
                    COLOURS[4].filled(),
                )])?;
                let line = |at| PathElement::new([(at, low), (at, high)], BLACK.stroke_width(2));
                chart.draw_series(mark.map(line))?;
            }
            Ok(())
        })
    }
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

fn drawn(title: &str, draw: impl FnOnce(&Area) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        draw(&area.titled(title, TITLE_FONT)?)?;
        area.present()?;
    }
    Ok(svg)
}

fn frame<'a, 'b, 'c>(
    area: &'a Area<'c>,
    labels_width: u32,
) -> ChartBuilder<'a, 'b, SVGBackend<'c>> {
    let mut builder = ChartBuilder::on(area);
    builder.margin(10).x_label_area_size(40).y_label_area_size(labels_width);
    builder
}

/// A tick's label, such as `0.1`, `20k` or `1G`.
fn short(value: f64) -> String {
    let mut scales = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter();
    let (scale, suffix) = scales.find(|x| value.abs() as f32 >= x.0 as f32).unwrap_or((1.0, ""));
    format!("{}{suffix}", (value / scale) as f32)
}
