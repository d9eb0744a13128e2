//! Charts, as SVG.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

const SIZE: (u32, u32) = (560, 340);
const MOST_DOTS_ON_A_LINE: usize = 20;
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

/// Series of points.
pub struct Lines {
    pub title: String,
    pub axes: [&'static str; 2],
    pub scale: Scale,
    pub series: Vec<Series>,
}

/// Of both axes.
#[derive(Clone, Copy)]
pub enum Scale {
    Linear,
    Logarithmic,
}

pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
    pub is_joined: bool,
}

impl Lines {
    pub fn svg(&self) -> Result<String> {
        let ends = |coordinate: fn(&(f64, f64)) -> f64| {
            let values = || self.series.iter().flat_map(|series| &series.points).map(coordinate);
            (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max))
        };
        let ends = [ends(|point| point.0), ends(|point| point.1)];
        match self.scale {
            Scale::Logarithmic => {
                self.within(ends.map(|(low, high)| (low / 1.5..high * 1.5).log_scale()))
            }
            Scale::Linear => self.within(ends.map(|(low, high)| {
                // Ticks cannot be placed in a range that rounding hides.
                let margin = ((high - low) * 0.04).max(high.abs() * 1e-4).max(1e-12);
                low - margin..high + margin
            })),
        }
    }

    fn within<Range>(&self, [x, y]: [Range; 2]) -> Result<String>
    where
        Range: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        drawn(&self.title, |area| {
            let (plot, legend) = area.split_horizontally(SIZE.0 - LEGEND_WIDTH);
            let mut chart = frame(&plot, 55).build_cartesian_2d(x, y)?;
            let mut mesh = chart.configure_mesh();
            mesh.x_desc(self.axes[0]).x_labels(8).y_desc(self.axes[1]).label_style(FONT);
            mesh.bold_line_style(GRID).light_line_style(TRANSPARENT);
            mesh.x_label_formatter(&|&x| short(x)).y_label_formatter(&|&y| short(y)).draw()?;
            for ((line, Series { name, points, is_joined }), colour) in
                (0..).zip(&self.series).zip(COLOURS.iter().cycle())
            {
                let (style, points) = (colour.filled().stroke_width(2), points.iter().copied());
                let dot = match points.len() {
                    1 => 5,
                    ..=MOST_DOTS_ON_A_LINE => 2,
                    _ => 0,
                };
                match is_joined {
                    true => chart.draw_series(LineSeries::new(points, style).point_size(dot))?,
                    false => chart.draw_series(
                        points.map(|at| Circle::new(at, 2, colour.mix(0.4).filled())),
                    )?,
                };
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
